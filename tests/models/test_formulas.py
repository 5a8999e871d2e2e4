"""Each special layer against its paper's formula, written out for one row at a time."""

from itertools import combinations, product

import pytest
import torch
from torch import sigmoid, tanh

from models.layers import Vectors, bi_interaction, field_starts
from models.linear import Crosses
from models.ranking import afm, dcn, dcn_v2, deep_crossing, dien, din, ffm, ls_plm, pnn
from models.tables import Table
from tests.models.planted import planted, ranker, task_of

ROWS, FIELDS, DIM = 3, 4, 5
PAIRS = list(combinations(range(FIELDS), 2))
GENERATOR = torch.Generator()
USED = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]]).bool()


@pytest.fixture(autouse=True)
def seeded():
    GENERATOR.manual_seed(0)
    with torch.no_grad():
        yield


def random(*shape):
    return torch.randn(*shape, generator=GENERATOR)


def scrambled(module):
    for name, weight in module.state_dict().items():
        weight[:] = (
            random(weight.shape).abs() if name.endswith("variance") else random(weight.shape) / 2
        )
    return module.eval()


def same(found, rows):
    torch.testing.assert_close(found, torch.stack(list(rows)), atol=1e-4, rtol=1e-4)


def test_bi_interaction_and_so_fm():
    v = random(ROWS, FIELDS, DIM)
    same(bi_interaction(v), (sum(e[i] * e[j] for i, j in PAIRS) for e in v))


def test_field_aware_pairs():
    v = random(ROWS, FIELDS, FIELDS, DIM)
    same(ffm.field_aware(v), (sum(e[i, j] @ e[j, i] for i, j in PAIRS) for e in v))


def test_the_mixture_of_ls_plm():
    u, w = random(2, ROWS, 6)
    rows = (
        sum(g.exp() / a.exp().sum() * sigmoid(s) for g, s in zip(a, b, strict=True))
        for a, b in zip(u, w, strict=True)
    )
    same(sigmoid(ls_plm.mixture(u, w)), rows)


def test_a_residual_unit():
    unit, x = scrambled(deep_crossing.Residual(DIM, 7)), random(ROWS, DIM)
    w0, b0, w1, b1 = unit.parameters()
    same(unit(x), ((w1 @ (w0 @ row + b0).clamp(min=0) + b1 + row).clamp(min=0) for row in x))


def test_the_products_of_pnn():
    v, pairs = random(ROWS, FIELDS, DIM), torch.tensor([i * FIELDS + j for i, j in PAIRS])
    same(pnn.inner_products(v, pairs), (torch.stack([e[i] @ e[j] for i, j in PAIRS]) for e in v))
    same(pnn.outer_products(v), (sum(a.outer(b) for a, b in product(e, e)).flatten() for e in v))


def test_the_cross_layers():
    x0, x = random(2, ROWS, DIM)
    rows, first = list(zip(x0, x, strict=True)), scrambled(dcn.Cross(DIM))
    same(first(x0, x), (a.outer(b) @ first.w[:, 0] + first.b + b for a, b in rows))
    for rank in (None, 2):
        second = scrambled(dcn_v2.MatrixCross(DIM, rank))
        w = second.u @ second.v.weight if rank else second.u
        same(second(x0, x), (a * (w @ b + second.b) + b for a, b in rows))


def test_attention_over_pairs():
    layer, v = scrambled(afm.PairAttention(FIELDS, DIM, 3)), random(ROWS, FIELDS, DIM)

    def naive(e):
        raw = [
            (layer.h.weight[0] @ (layer.w.weight @ (e[i] * e[j]) + layer.w.bias).relu()).exp()
            for i, j in PAIRS
        ]
        pooled = sum(a / sum(raw) * e[i] * e[j] for a, (i, j) in zip(raw, PAIRS, strict=True))
        return (layer.p * len(PAIRS)) @ pooled

    same(layer(v), map(naive, v))


def test_dice():
    layer, x = scrambled(din.Dice(DIM)), random(8, DIM)
    for mean, variance in ((layer.mean, layer.variance), (x.mean(0), x.var(0, correction=0))):
        p = sigmoid((x - mean) / (variance + 1e-8).sqrt())
        same(layer(x), p * x + (1 - p) * layer.alpha * x)
        layer.train()


def test_dins_activation_unit():
    unit, steps, asked = (
        scrambled(din.ActivationUnit(DIM, 3)),
        random(ROWS, 4, DIM),
        random(ROWS, DIM),
    )

    def naive(own, used, a):
        weighed = (unit.weigh(torch.cat([e, a, e - a, e * a])[None])[0] * e for e in own[used])
        return sum(weighed, torch.zeros(DIM))

    same(unit(steps, USED, asked), map(naive, steps, USED, asked))


def recurrent(cell, steps, scales):
    (wu, wr, wh), (bu, br, bh), (uu, ur, uh) = (
        cell.w.weight.chunk(3),
        cell.w.bias.chunk(3),
        cell.u.T.chunk(3),
    )
    states = [torch.zeros(DIM)]
    for x, a in zip(steps, scales, strict=True):
        h = states[-1]
        u, r = a * sigmoid(wu @ x + uu @ h + bu), sigmoid(wr @ x + ur @ h + br)
        states.append((1 - u) * h + u * tanh(wh @ x + r * (uh @ h) + bh))
    return torch.stack(states)


def test_diens_extractor_and_augru():
    layer, steps, asked = scrambled(dien.Evolution(DIM)), random(ROWS, 4, DIM), random(ROWS, DIM)

    def naive(own, used, a):
        interests = recurrent(layer.extractor, own[used], [1] * used.sum())[1:]
        return recurrent(layer.evolver, interests, (interests @ layer.w.weight @ a).softmax(0))[-1]

    for used in (USED, USED.flip(0), USED & False):
        same(layer(steps, used, asked), map(naive, steps, used, asked))


def test_diens_auxiliary_loss():
    layer, e, used = scrambled(dien.Evolution(DIM)), random(ROWS, 4, DIM), USED.flip(0)
    layer.train()(e, used, random(ROWS, DIM))
    h = [recurrent(layer.extractor, own, [1] * 4)[1:] for own in e]
    places = [(2, 0), (1, 0), (2, 1), (2, 2)]
    total = sum(
        -(sigmoid(h[r][t] @ e[r, t + 1]).log() + (1 - sigmoid(h[r][t] @ e[s, k + 1])).log())
        / used[r].sum()
        for (r, t), (s, k) in zip(places, places[2:] + places[:2], strict=True)
    )
    torch.testing.assert_close(dien.auxiliary_loss(*layer.last), total)


def test_fields_of_every_kind_and_the_pairs_of_poly2():
    rows, _ = planted(600, 0)
    task = task_of(rows, rows)
    encoder, (dense, ids) = task.encoder, map(torch.from_numpy, task.train)
    layer, starts = scrambled(Vectors(ranker("fm"), encoder)), field_starts(encoder)[0]
    vectors, numbers = layer(dense, ids)

    def mean(name, values):
        found = [
            layer.fields.table.weight[
                starts[name] + 2 + encoder.values[name].values.index(v).as_py()
            ]
            for v in values
        ]
        return sum(found, torch.zeros(16)) / max(len(found), 1)

    def naive(row, own):
        fields = [mean(n, [row[n]]) for n in ("item", "user:a", "item:b")]
        fields += [mean("item:tags", row["item:tags"]), mean("item", row["history:item"][:3])]
        return torch.stack([*fields, own @ layer.scaled[:, 0]])

    same(vectors[:20, 1:], map(naive, rows[:20].to_pylist(), numbers))

    for buckets, weights in ((1000, 40), (7, 7)):
        crosses = scrambled(
            Crosses(encoder, [("item", "user:a")], buckets, lambda n: Table(n, 1, 1))
        )
        found = set(
            zip(ids[:, 1].tolist(), ids[:, 2].tolist(), crosses(ids)[:, 0].tolist(), strict=True)
        )
        assert (len(found), len({weight for *_, weight in found})) == (40, weights)
