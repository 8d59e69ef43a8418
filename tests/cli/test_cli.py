"""The command line, as a user meets it."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import imageio.v3 as imageio
import numpy as np
import pytest
import yaml
from helpers import learned_state, same, write_task_folder

import simreal
from simreal.cli.verbs import VERBS
from simreal.sim.randomization.table import read_rows

SHORT = ("steps=128", "worlds=4", "algo.minibatches=1")


def test_help_loads_nothing_heavy():
    script = "import sys; from simreal.cli.main import run; run(['--help']); print(sorted(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"\n  {verb} " in output for verb in VERBS)
    assert not any(f"'{heavy}'" in output for heavy in ("torch", "mujoco", "hydra", "onnxruntime"))


@pytest.mark.parametrize("verb", VERBS)
def test_each_verb_explains_its_keys(verb, cli):
    status, output, _ = cli(verb, "--help")
    assert status == 0
    assert f"Usage: simreal {verb}" in output


def test_the_public_names_all_load():
    assert all(callable(getattr(simreal, name)) for name in simreal.__all__)


def test_list_has_a_line_for_each(cli):
    names = [line.split()[0] for line in cli("list")[1].splitlines()]
    assert {"furuta", "go1_walk", "ant", "gym", "ppo", "uniform", "twin"} <= set(names)


def test_cfg_shows_tuned_settings_with_overrides_and_runs_nothing(cli, tmp_path):
    overrides = ("algo.lr=1e-4", "task.reward.tilt=-1", "randomization.mass.range=[0.5,2]", "~randomization.push")
    config = yaml.safe_load(cli("train", "task=go1_walk", *overrides, "--cfg", "job")[1])
    assert (config["algo"]["lr"], config["algo"]["horizon"], config["task"]["reward"]["tilt"]) == (1e-4, 10, -1)
    assert config["randomization"]["mass"] == {"quantity": "mass", "range": [0.5, 2]}
    assert "push" not in config["randomization"]
    assert "friction" in config["randomization"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "task=NAME"),
        ("train furuta", "key=value"),
        ("train task=furutta", "Did you mean 'furuta'"),
        ("train task=furuta sed=1", "Did you mean 'seed'"),
        ("train task=furuta algo=pppo", "Did you mean 'ppo'"),
        ("train task=furuta algo.gama=0.9", "Did you mean 'algo.gamma'"),
        ("train task=furuta algo.gamma=2", "algo.gamma=2"),
        ("train task=furuta task.reward.enrgy=1", "Did you mean 'task.reward.energy'"),
        ("train task=furuta task.dt=0.011", "whole number"),
        ("train task=furuta task.model=nowhere.xml", "nowhere.xml does not exist"),
        ("train task=my/folder", "my/folder does not exist"),
        ("train task=furuta task.max_speed=1", "position servos"),
        ("train task=arm_reach task.max_speed.elbo=1", "Unknown output"),
        ("train task=furuta steps=-5", "steps=-5"),
        ("train task=furuta steps=many", "steps=many"),
        ("train task=furuta seed=1,2", "-m"),
        ("train task=furuta seed=[1", "Cannot read"),
        ("train task=furuta --multi", "Did you mean '--multirun'"),
        ("train task=furuta device=cuda", "device=cuda"),
        ("train task=furuta worlds=1000000000", "GB of memory"),
        ("train task=furuta randomization=nope.yaml", "nope.yaml does not exist"),
        ("train task=furuta randomization.mas.range=[1,2]", "Did you mean 'mass'"),
        ("train task=furuta randomization.mass.range=[-1,1]", "negative"),
        ("train task=furuta randomization.mass.range=[1.2,0.8]", "upside down"),
        ("train task=gym", "task.id is missing"),
        ("train task=gym task.id=CartPol-v1", "CartPole"),
        ("train task=gym task.id=CartPole-v1 randomization=furuta", "cannot be randomized"),
        ("train resume=nowhere", "nowhere does not exist"),
        ("train resume=nowhere seed=1", "init=nowhere"),
        ("eval", "run is missing"),
        ("eval run=nowhere episodes=0", "episodes=0"),
        ("deploy bundle=nowhere robot=twin", "nowhere does not exist"),
        ("deploy bundle=nowhere robot=twn", "Did you mean 'twin'"),
        ("train task=CartPole-v1", "task=gym task.id=CartPole-v1"),
        ("train task=furuta lr=0.1", "Did you mean 'algo.lr'"),
        ("train task=furuta randomization.mass.range=[0.8]", "too few numbers"),
        ("train task=furuta init=nowhere", "nowhere does not exist"),
        ("train task=go1_walk task.seconds=0.5", "settle_seconds"),
        ("demo task=ant", "no twin"),
        ("adapt task=pendulum robot=twin algo=teacher", "cannot be exported"),
    ],
)
def test_a_wrong_call_gets_a_short_message_and_leaves_nothing(command, message, cli, tmp_path):
    status, _, errors = cli(*command.split())
    assert status == 1
    assert message in errors
    assert len(errors.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", ["007", "1e3", "mon modèle (2)", "it's"])
def test_odd_folder_names_are_taken_as_written(folder, cli):
    assert cli("train", "task=pendulum", *SHORT, f"out={folder}")[0] == 0
    assert cli("eval", f"run={folder}", "episodes=1")[0] == 0
    assert Path(folder, "eval.json").exists()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("null", None),
        ("[]", []),
        ("bob's.csv", ["bob's.csv"]),
        ("run[1]", ["run[1]"]),
        ("[é,2]", ["é", "2"]),
        ("~/log.csv", [f"{Path.home()}/log.csv"]),
        ("['a,b',c]", ["a,b", "c"]),
    ],
)
def test_a_list_of_files_is_taken_as_written(written, meant, cli, monkeypatch):
    monkeypatch.setattr("simreal.cli.composition.call", called := Mock())
    assert cli("identify", f"held_out={written}")[0] == 0
    assert called.call_args.args[1] == {"held_out": meant}


@pytest.mark.parametrize("verb", VERBS)
def test_every_key_that_takes_a_path_takes_an_odd_one(verb, cli, monkeypatch):
    monkeypatch.setattr("simreal.cli.composition.call", called := Mock())
    keys = inspect.signature(getattr(simreal, VERBS[verb].function)).parameters
    paths = [key for key, each in keys.items() if "Path" in str(each.annotation)]
    assert cli(verb, *(f"{key}=é (2)" for key in paths))[0] == 0
    assert all("é (2)" in str(called.call_args.args[1][key]) for key in paths)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("algo.teacher=007", {"algo": {"teacher": "007"}}),
        ("algo.data=a,é", {"algo": {"data": ["a", "é"]}}),
        ("task.mine=clips/é (2).csv", {"task": {"mine": "clips/é (2).csv"}}),
        ("+task.reward.tilt=-1e-3", {"task": {"reward": {"tilt": -0.001}}}),
        ("task={name:furuta,history:2}", {"task": {"name": "furuta", "history": 2}}),
    ],
)
def test_a_nested_key_is_taken_as_it_was_meant(written, meant, cli, monkeypatch):
    monkeypatch.setattr("simreal.cli.composition.call", called := Mock())
    assert cli("train", written)[0] == 0
    assert called.call_args.args[1] == meant


def test_a_job_of_a_multirun_equals_that_job_alone(cli, tmp_path):
    assert cli("train", "-m", "task=pendulum", *SHORT, "seed=0,1", "out=many")[0] == 0
    assert cli("train", "task=pendulum", *SHORT, "seed=1", "out=alone")[0] == 0
    assert same(learned_state("many/1"), learned_state("alone"))
    assert not same(learned_state("many/0"), learned_state("alone"))
    assert {path.name for path in tmp_path.iterdir()} == {"many", "alone"}


def test_one_failed_job_does_not_lose_the_others(cli):
    assert cli("train", "-m", "task=nope,pendulum", *SHORT, "out=many")[0] == 1
    assert learned_state("many/1")["steps"] == 128


@pytest.mark.parametrize("multirun", [(), ("-m",)])
def test_a_user_s_config_folder_and_relative_paths(multirun, cli, tmp_path):
    write_task_folder(tmp_path / "robot")
    files = {
        "conf/task/mine.yaml": "class: furuta\ntask: {model: lost.xml, dt: 0.02, seconds: 1, observation: [joint_pos],"
        " pendulum: a, reward: {height: 1, energy: 0, balance: 0, off_centre: 0, near_limit: 0,"
        " effort: 0, action_change: 0}}",
        "conf/randomization/heavy.yaml": "mass: {quantity: mass, range: [1, 3]}",
        "conf/experiment/slow.yaml": "# @package _global_\nalgo: {lr: 1e-5}\nseed: 7",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    arguments = ("task=mine", "task.model=robot/arm.xml", "randomization=heavy", "+experiment=slow", *SHORT)
    assert cli("train", *multirun, "--config-dir", "conf", *arguments)[0] == 0
    shutil.rmtree("conf")
    (run,) = (path.parent for path in Path("runs").rglob("config.yaml"))
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["seed"], config["algo"]["lr"], config["randomization"]["mass"]["range"]) == (7, 1e-5, [1, 3])
    assert simreal.evaluate(run, episodes=1)["length"] == 50


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_yaml_is_read_as_editors_save_it(encoding):
    Path("table.yaml").write_bytes("# é\r\nlate:\r\n  range: [1e-3, 2E-2]\r\n".encode(encoding))
    assert read_rows("table.yaml") == {"late": {"range": [0.001, 0.02]}}


def test_an_entry_given_twice_is_refused():
    Path("table.yaml").write_text("mass: {range: [1, 2]}\nmass: {range: [1, 3]}\n")
    with pytest.raises(simreal.SimrealError, match="duplicate key mass"):
        read_rows("table.yaml")


def test_a_missing_renderer_names_what_to_install(furuta_run, cli, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    status, _, errors = cli("play", f"run={furuta_run}", "video=swing.mp4")
    assert status == 1
    assert "libosmesa6" in errors
    assert not Path("swing.mp4").exists()


def test_play_records_a_video_without_a_display(furuta_run, cli, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    if sys.platform == "linux":
        assert "video=FILE" in cli("play", f"run={furuta_run}")[2]
    status, _, errors = cli("play", f"run={furuta_run}", "video=clips/swing.mp4")
    if "No OpenGL backend" in errors:
        pytest.skip("this machine has no OpenGL")
    frames = imageio.imread("clips/swing.mp4", plugin="FFMPEG")
    assert status == 0
    assert frames.shape[1:] == (480, 640, 3)
    assert frames[0].std() > 10
    assert np.abs(frames[-1].astype(int) - frames[0]).max() > 50
