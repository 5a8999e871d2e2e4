"""`recmill shop drn`: DRN serves the demo's shoppers, with major and minor updates."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jobs import register, state, train
from jobs.isolation import isolated, workers
from jobs.online import shop as demo
from jobs.online.result import Result
from jobs.periods import periods
from jobs.project import Project
from models.runtime.state import State, with_histories
from recmill.config import Choice, Config
from recmill.days import shift, start_micros
from recmill.errors import InputError
from recmill.simulator import Shop, impressions
from recmill.warehouse import digest_of, fingerprint

CANDIDATES = 40


def _serve(
    config: Config,
    choice: Choice,
    shop: Shop,
    day: date,
    known: Path,
    weights: list[Path],
    folder: Path,
) -> tuple[pd.DataFrame, list[float]]:
    """A day of duels from `weights[0]`, whose outcome is saved to `folder`.

    With its log come the true click rates of what was shown, and of what `weights[1]`, which is
    frozen, would have shown.
    """
    from models.minor import Live
    from models.ranking.drn import Drn

    world, number, before = shop.world, (day - shop.first_day).days, State(known)
    rng = np.random.default_rng([config.seed, day.toordinal()])
    user, start, mobile = visits = world.visits(demo.daily_visits(shop), number, rng)
    on_offer = np.flatnonzero(world.launch <= number)
    size = min(CANDIDATES, on_offer.size)
    item = np.array([rng.choice(on_offer, size, replace=False) for _ in user])
    columns = {
        "user": shop.users["user_id"].to_numpy()[user].repeat(size),
        "item": shop.items["item_id"].to_numpy()[item.ravel()],
        "time": (start_micros(shop.first_day, config.timezone) + start * 10**6).repeat(size),
        "context:device": np.where(mobile, "mobile", "desktop").repeat(size),
        "context:position": np.full(item.size, "1"),
    }
    rows = before.join(pa.table(columns))
    rows = with_histories(rows, before.histories(rows["user"].unique()))
    live, frozen = (Live(Drn(**choice.options), own, rows) for own in weights)

    scores = (frozen.features(rows) @ frozen.duel.weights).reshape(item.shape)
    best = np.take_along_axis(item, np.argsort(-scores, 1)[:, : demo.SHOWN], 1)
    still = world.chance(user, best, number, mobile, demo.POSITIONS).mean()
    shown = np.empty((user.size, demo.SHOWN), int)
    chance, clicked = np.empty(shown.shape), np.empty(shown.shape, bool)
    features = live.features(rows).reshape(*item.shape, -1)
    for n in start.argsort():

        def show(places: list[int], visit: slice = slice(n, n + 1)) -> list[int]:
            shown[visit] = item[visit, places]
            chance[visit] = world.chance(
                user[visit], shown[visit], number, mobile[visit], demo.POSITIONS
            )
            clicked[visit] = rng.random(demo.SHOWN) < chance[visit]
            return list(np.compress(clicked[visit][0], places))

        live.duel.play(features[n], demo.SHOWN, show, rng)
    live.save(folder)
    return impressions(visits, shown, clicked, chance), [chance.mean(), still]


def _register(config: Config, choice: Choice, day: date, mornings: dict[date, Path]) -> None:
    """The weights as they were when the test period began, calibrated, tested and gated."""
    project = Project(config)
    if not (parent := mornings.get(periods(project, day).test[0])):
        raise InputError("The test period is longer than these days. Give more --days.")
    given, inputs = train.plan(project, day, choice), fingerprint("minor", digest_of(parent))
    meta = {"first_day": str(given.days[0])}
    given = replace(given, parent=replace(given.rows[0], path=parent, meta=meta))
    as_it_is = choice.model_copy(update={"rounds": 0})
    output = project.warehouse.ensure(
        f"ranker-{choice.name}",
        day,
        inputs,
        lambda folder: train.fit(project, as_it_is, given, folder),
    )
    project.assume(train.ranker, output, day, choice)
    register.run(project, day)


def loop(project: Project, days: int, major: int, shifted: bool) -> Result:
    shop, events = demo.opened(project)
    if shifted:
        rng = np.random.default_rng(project.config.seed)
        shop = replace(shop, world=shop.world.shifted(rng))
    own = [choice for choice in project.config.rankers if choice.model == "drn"]
    choice = own[0] if own else Choice.model_validate("drn")
    config, rates = project.config.changed(rankers=[choice]), {}
    mornings: dict[date, Path] = {}
    with workers(), project.warehouse.scratch() as scratch:
        for number in range(days):
            day, project = demo.next_day(events), Project(config)  # It sees the newest files.
            if number % major == 0:
                frozen = mornings[day] = train.ranker(project, shift(day, -1), choice).path
            with state.gathered(project, shift(day, -1)) as known:
                evening = mornings[shift(day, 1)] = scratch / str(day)
                weights = [mornings[day], frozen]
                rows, rates[day] = isolated(
                    "torch", _serve, config, choice, shop, day, known, weights, evening
                )
            demo.write(shop, events, day, [rows])
        _register(config, choice, day, mornings)
    titles = ["With minor updates", "Frozen"]
    table = [
        {"Day": str(day)} | {title: f"{rate:.2%}" for title, rate in zip(titles, own, strict=True)}
        for day, own in rates.items()
    ]
    live, still = np.mean(list(rates.values()), 0)
    notes = ["True click rates. The first includes the cost of showing perturbed lists."]
    decision = f"Minor updates changed the clicks by {live / still - 1:+.1%}."
    return Result(
        "DRN on the simulated shop",
        "plain",
        decision,
        table,
        notes,
        {"live": live, "frozen": still},
    )
