"""`--model`, and an option for every setting of every registered model."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.output import joined
from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.data.schema import Task
    from recsys.evaluation.specs import ModelSpec
    from recsys.models.settings import Setting

# Prefixes of the parameters' names, which keep a setting apart from any other option of the command.
_VALUE, _SWITCHED_OFF = "setting_", "without_"


def flag(name: str) -> str:
    """Return the option that stands for a keyword argument, such as `--reg-bias` for `reg_bias`."""
    return "--" + name.replace("_", "-")


def _help(of_model: dict[str, Setting]) -> str:
    """Return the help of one option, given its setting in each model. Models that agree share a sentence."""
    from recsys.models.names import MODELS

    models = defaultdict(list)
    for model, setting in of_model.items():
        text = setting.description(MODELS[model].settings)
        if setting.kind is dict:
            text += " As JSON."
        default = "auto" if setting.default is None else str(setting.default).lower()
        models[text, default].append(model)
    sentences = []
    for (text, default), names in models.items():
        owners = "default" if len(names) == len(MODELS) else ", ".join(names)
        sentences.append(f"{text} [{owners}: {default}]")
    return " ".join(sentences)


def _setting_options(name: str, of_model: dict[str, Setting]) -> list[click.Option]:
    """Return the option of one setting. One that is true or false may stand bare, and has a `--no-` twin."""
    declarations = [flag(name), _VALUE + name]
    if not any(setting.kind is bool for setting in of_model.values()):
        return [click.Option(declarations, metavar="VALUE", help=_help(of_model))]
    return [
        click.Option(declarations, metavar="VALUE", help=_help(of_model), is_flag=False, flag_value="true"),
        click.Option([flag(f"no_{name}"), _SWITCHED_OFF + name], is_flag=True, hidden=True),
    ]


class WithModelOptions(click.Command):
    """A command that takes a model and its settings. The options are made on first use, since that needs NumPy."""

    @cached_property
    def model_options(self) -> list[click.Option]:
        from recsys.evaluation.defaults import DEFAULTS
        from recsys.models.names import MODELS

        by_name: dict[str, dict[str, Setting]] = defaultdict(dict)
        for model, cls in MODELS.items():
            for name, setting in cls.settings.items():
                by_name[name][model] = setting
        usual = ", ".join(f"{defaults.model} for {task}" for task, defaults in DEFAULTS.items())
        options = [click.Option(["--model"], help=f"{joined(list(MODELS), 'or')}.  [default: {usual}]")]
        for name, of_model in by_name.items():
            options += _setting_options(name, of_model)
        return options

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *self.model_options]


def _read_params(path: str) -> tuple[str, dict[str, Any]]:
    """Return the model's name and its settings, from a file that `recsys tune -o` wrote."""
    from recsys.io.text import existing

    content = existing(path).read_bytes()
    try:
        tuned = json.loads(content)
        return str(tuned["model"]), dict(tuned["settings"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is not a file that `recsys tune -o` wrote") from None


def _setting_texts(model_options: dict[str, Any]) -> dict[str, str]:
    """Return the text of each setting that was given as an option."""
    texts: dict[str, str] = {}
    for key, value in model_options.items():
        if key.startswith(_VALUE) and value is not None:
            texts.setdefault(key.removeprefix(_VALUE), value)
        elif key.startswith(_SWITCHED_OFF) and value:
            texts[key.removeprefix(_SWITCHED_OFF)] = "false"
    return texts


def chosen_model(model_options: dict[str, Any], *, params: str | None = None, task: Callable[[], Task]) -> Any:
    """Return the model that the options of `WithModelOptions` describe. They override a file of `params`.

    If neither names a model, it is the usual one for the data's task. Only then is `task` called, so that a
    mistake in a named model's settings is refused before any data is read.
    """
    from recsys.evaluation.defaults import DEFAULTS
    from recsys.evaluation.external.import_paths import is_import_path
    from recsys.evaluation.specs import set_from_text
    from recsys.models.names import build

    tuned_name, tuned = (None, {}) if params is None else _read_params(params)
    name = model_options["model"] or tuned_name or DEFAULTS[task()].model
    if is_import_path(name):
        raise InputError(f"{name} is an import path, which compare, study and tune take; fit needs a model of recsys")
    return set_from_text(build(name.lower(), tuned), _setting_texts(model_options))


def chosen_spec(model_options: dict[str, Any], *, task: Callable[[], Task]) -> tuple[ModelSpec, int]:
    """Return the model that the options describe, and the value of `--seed`.

    Unlike in `chosen_model`, `--model` may be an import path, and have settings after colons. A model from outside
    recsys has its settings in the spec's name. It need have no seed, so `--seed` is not among them.
    """
    from recsys.evaluation.defaults import DEFAULTS
    from recsys.evaluation.external.import_paths import is_import_path
    from recsys.evaluation.specs import ModelSpec, named_spec, set_from_text, settings_text, split_settings
    from recsys.models.base import Model
    from recsys.models.names import build

    name, texts = split_settings(model_options["model"] or DEFAULTS[task()].model)
    texts |= _setting_texts(model_options)
    if not is_import_path(name):
        model = set_from_text(build(name.lower()), texts)
        return ModelSpec(name, model), model.seed
    given_seed = _setting_texts(model_options).get("seed")
    if given_seed is not None:
        del texts["seed"]
    return named_spec(":".join([name, *settings_text(texts)])), Model.settings["seed"].parse(given_seed or "0")
