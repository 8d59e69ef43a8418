"""Hydra turns a command line into one or more sets of keyword arguments for a verb's function.

It composes only what the user said. Presets are resolved below the command line, so that a Python call and
`gym.make` get the same settings as a command.
"""

import argparse
import inspect
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import simreal
from simreal.cli.output import log_to_terminal, show
from simreal.cli.verbs import OPTIONS, VERBS
from simreal.errors import SimrealError, one_line, unknown
from simreal.presets import SEARCH_PATH_VARIABLE
from simreal.settings import to_yaml

_CHOICES = ("task", "algo", "randomization")
_NESTED = (*_CHOICES, "twin", "goal")
_PATHS = (
    *_CHOICES,
    "run",
    "bundle",
    "out",
    "init",
    "resume",
    "video",
    "task.model",
    "task.id",
    "algo.teacher",
    "algo.skills",
)
# A learner's keys, often tried without `algo.`
_COMMON = ("lr", "gamma", "horizon", "epochs", "hidden", "recurrent", "particles", "teacher", "skills")
_FLAGS = ("--help", "--cfg", "--multirun", "--config-dir")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise SimrealError(f"{message[0].upper()}{message[1:]}. See `simreal --help`.")


def run_verb(verb: str, arguments: list[str]) -> None:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp", type=Path)
    options, strays = parser.parse_known_intermixed_args(arguments)
    if strays:
        raise unknown("option", strays[0], _FLAGS)
    if options.help:
        print(_help(verb))
        return

    environment = {"HYDRA_FULL_ERROR": "1"}  # errors are ours to report
    flags = ["--multirun"] if options.multirun and not options.cfg else []
    flags += ["--cfg", options.cfg] if options.cfg in ("hydra", "all") else []
    if options.config_dir:
        if not options.config_dir.is_dir():
            raise SimrealError(f"--config-dir {options.config_dir} is not a folder. Check the path.")
        environment[SEARCH_PATH_VARIABLE] = str(options.config_dir.resolve())
        flags += ["--config-dir", str(options.config_dir)]
    overrides = [_for_hydra(override, options.multirun) for override in options.overrides]

    failures: list[Exception] = []

    def job(config: DictConfig) -> None:
        # Hydra would print a failed job's overrides, in our rewritten form, and abandon the other jobs.
        try:
            _run_job(verb, config, options.cfg == "job")
        except Exception as error:
            failures.append(error)
            if "--multirun" in flags:
                print(f"Job {HydraConfig.get().job.num} failed: {one_line(error)}.", file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch, _as_process([*overrides, *flags], environment):
        ConfigStore.instance().store(name=verb, node=_open_config(scratch))
        try:
            hydra.main(config_name=verb, version_base="1.3")(job)()
            if failures:
                raise failures[0]
        except OverrideParseException as error:
            written = str(error.override).lstrip("+")
            raise SimrealError(f"Cannot read '{written}'. Write key=value, and quote any odd value.") from None
        except (HydraException, OmegaConfBaseException) as error:
            lines = str(error).replace("++", "").strip().splitlines() or [one_line(error.__cause__ or error)]
            hint = " Several values need -m; a list needs [brackets]." if "Ambiguous" in lines[0] else ""
            raise SimrealError(f"{lines[0].rstrip('.')}.{hint}") from None


@contextmanager
def _as_process(arguments: list[str], environment: dict[str, str]) -> Iterator[None]:
    """`hydra.main` takes its input from the process, and from nowhere else."""
    argv, sys.argv = sys.argv, ["simreal", *arguments]
    try:
        with env_override(environment):
            yield
    finally:
        sys.argv = argv


def _open_config(scratch: str) -> DictConfig:
    """Keys are checked by the verb, which can say what was meant. Verbs choose their own folders, too."""
    config = OmegaConf.create(
        {
            "defaults": [{"override hydra/job_logging": "none"}, {"override hydra/hydra_logging": "none"}, "_self_"],
            "hydra": {"run": {"dir": scratch}, "sweep": {"dir": scratch}, "output_subdir": None},
        }
    )
    for key in _NESTED:
        config[key] = DictConfig({}, flags={"struct": False})
    return config


def _for_hydra(override: str, multirun: bool) -> str:
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise SimrealError(f"'{override}' has no value. Arguments are written key=value, as in task=furuta.")
    if key.startswith("hydra") or (key.startswith("+") and not key.lstrip("+").startswith(_NESTED)):
        return override
    if key.startswith("~"):
        return f"++{key[1:]}=null"
    key = key.lstrip("+")
    if key in _PATHS and value and not re.match(r"""["'{]|\$\{""", value) and value != "null":
        # Hydra's grammar has no room for accents or brackets, and would read the folder 007 as a number.
        parts = value.split(",") if multirun else [value]
        value = ",".join("'" + part.replace("'", r"\'") + "'" for part in parts)
    return f"++{key}{'.name' if key in _CHOICES and not value.startswith('{') else ''}={value}"


def _run_job(verb: str, config: DictConfig, only_show: bool) -> None:
    given: Any = OmegaConf.to_container(config, resolve=True)
    arguments = {key: value for key, value in given.items() if value != {} or key not in _NESTED}
    function = getattr(simreal, VERBS[verb].function)
    parameters = inspect.signature(function).parameters
    for key in arguments.keys() - parameters.keys():
        raise unknown("key", str(key), [*parameters, *(f"algo.{name}" for name in _COMMON if "algo" in parameters)])
    job = HydraConfig.get()
    if job.mode == RunMode.MULTIRUN and arguments.get("out") is not None and not _varies_by_job("out", job):
        arguments["out"] = Path(arguments["out"], str(job.job.num))
    log_to_terminal()
    if only_show:
        print(to_yaml(_settings(verb, parameters, arguments)), end="")
    else:
        show(verb, function(**arguments))


def _varies_by_job(key: str, job: Any) -> bool:
    return any(override.startswith(f"++{key}=") and "${" in override for override in job.overrides.task)


def _settings(verb: str, parameters: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """What a call would use, with presets and defaults filled in."""
    settings = {name: None if each.default is each.empty else each.default for name, each in parameters.items()}
    settings |= arguments
    if arguments.get("resume"):
        from simreal.workflows.run_folder import read_config

        return read_config(Path(arguments["resume"])) | arguments
    if verb in ("train", "demo", "check") and (settings["task"] or settings.get("init")):
        from simreal.workflows.train import plan

        planned = plan(**{key: value for key, value in settings.items() if key not in ("out", "quiet", "resume")})
        settings |= {key: value for key, value in planned.as_dict().items() if key in settings}
    return settings


def _help(verb: str) -> str:
    function = getattr(simreal, VERBS[verb].function)
    described = dict(re.findall(r"^(\w+): (.*)$", inspect.getdoc(function) or "", flags=re.MULTILINE))
    lines = [f"Usage: simreal {verb} {VERBS[verb].usage}", "", f"{VERBS[verb].summary}.", ""]
    for name, parameter in inspect.signature(function).parameters.items():
        default = "" if parameter.default in (None, parameter.empty) else parameter.default
        lines.append(f"  {f'{name}={default}':<21}{described[name]}")
    if verb == "train":
        lines += ["", "Nested keys, such as algo.lr or task.reward.effort, are shown by --cfg job."]
    return "\n".join([*lines, "", OPTIONS])
