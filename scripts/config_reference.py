"""Print docs/config.md from the settings classes. `make docs` runs it."""

import inspect
import json
from pkgutil import resolve_name

from pydantic import BaseModel

from embeddings.methods import METHODS
from embeddings.neighbours import Search
from models.ranking import RANKERS
from models.recall import CHANNELS, EMBEDDING
from recmill import config

SECTIONS: dict[str, type[BaseModel]] = {
    "Top level": config.Config,
    "`events`": config.Events,
    "`events.clicks`": config.Clicks,
    "`events.weight`": config.Weight,
    "`items` and `users`": config.Items,
    "An entry of `numeric`": config.Numeric,
    "`recommend`": config.Recommend,
    "`recommend.cap`": config.Cap,
    "An entry of `experiments`": config.Experiment,
    "An entry of `arms`": config.Arm,
    "An entry of `metrics`": config.Metric,
    "`bandit`": config.Bandit,
    "`features`": config.Features,
    "`graph`": config.Graph,
    "`training`": config.Training,
    "`gate`": config.Gate,
    "`monitor`": config.Monitor,
    "`schedule`": config.Schedule,
    "`retention`": config.Retention,
    "`spark`": config.Spark,
    "`mlflow`": config.Mlflow,
    "`redis`": config.Redis,
    "An entry of `embeddings`, `rankers` or `recall`": config.Choice,
    **{f"Embedding `{name}`": resolve_name(path) for name, path in METHODS.items()},
    **{f"Ranker `{name}`": resolve_name(path) for name, path in RANKERS.items()},
    **{f"Channel `{name}`": resolve_name(path) for name, path in CHANNELS.items()},
    "The channel of an embedding": resolve_name(EMBEDDING),
    "`index`": Search,
}

print("<!-- Made by `make docs` from the settings classes; edit those. -->\n# Config\n")
print("Paths are relative to the config file. An unknown key is an error.")
for title, settings in SECTIONS.items():
    print(f"\n## {title}\n\n{inspect.getdoc(settings)}\n")
    print("| Key | Default | Meaning |\n| --- | --- | --- |")
    for name, field in settings.model_fields.items():
        if isinstance(field.default, BaseModel):
            print(f"| `{name}` | | See [below](#{name}). |")
            continue
        unset = field.default is None or (settings is config.Choice and name == "name")
        default = (
            ""
            if unset
            else "required"
            if field.is_required()
            else f"`{json.dumps(field.default, default=str)}`"
        )
        print(f"| `{name}` | {default} | {' '.join(str(field.description).split())} |")
