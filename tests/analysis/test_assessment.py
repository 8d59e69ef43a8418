import json
import shutil
from pathlib import Path

import pytest
from helpers import TINY, write_loaded_arm

import simreal
from simreal import SimrealError
from simreal.analysis.assessment.figures import _PLOTS
from simreal.analysis.assessment.margins import ALL_CRITERIA, Failure, _search

EXACT = "twin.off_nominal=[0,0]"


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    """Whatever their policies, one holds its 4.9 Nm with 12 Nm to give, and the other has only 5.2."""
    folder = tmp_path_factory.mktemp("arms")
    task = write_loaded_arm(folder / "task")
    (task / "task.yaml").write_text((task / "task.yaml").read_text() + "twin: {}\n")
    model = (task / "arm.xml").read_text().replace("-7.0 7.0", "-12 12").replace('kp="1000"', 'kp="500"')
    (task / "arm.xml").write_text(
        model.replace('"-1e-4 1e-4"', '"-1 1"').replace('joint name="arm"', 'joint name="arm" armature="0.01"')
    )
    run = simreal.train({"name": task, "action_scale": 1e-4}, **TINY, out=folder / "run")
    strong = simreal.export(run, out=folder / "strong")
    weak = shutil.copytree(strong, folder / "<b>weak")
    (model_file,) = (weak / "sim" / "model").glob("*.xml")
    model_file.write_text(model_file.read_text().replace("-12 12", "-5.2 5.2"))
    return strong, weak


def test_a_fit_controller_passes_in_both_engines_and_its_margins_are_those_of_physics(arms, cli):
    status, printed, _ = cli("assess", f"bundle={arms[0]}", "episodes=2", "video=false", EXACT, "out=out")
    result = json.loads(Path("out/assess.json").read_text())
    assert (status, result["fit"], result["concerns"]) == (0, True, [])
    assert "is fit for a careful trial" in printed
    assert list(result["measures"]) == ["mujoco", "drake"]
    for measures in result["measures"].values():
        assert measures["heat"] == pytest.approx(9.81 * 0.5 / 12, rel=0.05)
        assert measures["payload_margin"] == pytest.approx(0.8)  # it sags by 0.018 rad, and fails at 0.02
    assert "No speed limit is known" in result["verdict"]
    assert "already holds" in cli("assess", f"bundle={arms[0]}", "out=out")[2]


@pytest.mark.slow
@pytest.mark.draws
def test_an_unfit_controller_gets_its_concerns_on_a_page_beside_a_rival_and_status_1(arms, cli, browser):
    strong, weak = arms
    status, _, errors = cli("assess", f"bundle={weak}", f"against={strong}", "episodes=2", EXACT, "out=out")
    result = json.loads(Path("out/assess.json").read_text())
    assert (status, result["fit"], result["against"]["fit"]) == (1, False, True)
    assert "not fit" in errors
    assert any("arm would overheat" in sentence for sentence in result["concerns"])
    assert any("with a payload of 0.1 kg, it fails its task" in sentence for sentence in result["concerns"])

    page = browser("out/report.html")
    assert "Do not put" in page.find_element("id", "verdict").text
    assert not page.find_elements("tag name", "b")
    assert len(page.find_elements("tag name", "video")) == 2
    assert all(image.get_property("naturalWidth") for image in page.find_elements("tag name", "img"))


@pytest.mark.slow
def test_a_walker_that_only_stands_is_unfit_and_one_engine_is_said_to_be_one(go1_bundle, monkeypatch):
    monkeypatch.setattr("simreal._util.errors.find_spec", lambda _: None)
    result = simreal.assess(go1_bundle, episodes=2, video=False, task={"seconds": 3})
    assert not result["fit"]
    assert "it succeeds in 0% of its episodes" in result["concerns"][0]
    assert list(result["measures"]) == ["mujoco"]
    assert "pip install drake" in result["unchecked"][0]
    assert result["measures"]["mujoco"]["cruise_error"] == pytest.approx(0.8, abs=0.05)
    assert result["measures"]["mujoco"]["rest_speed"] < 0.05


@pytest.mark.parametrize("tolerated", range(6))
def test_a_margin_is_the_last_level_that_is_tolerated(tolerated):
    margin = _search(
        0, [1, 2, 3, 4, 5], lambda level: Failure(f"it falls at {level}", None) if level > tolerated else None
    )
    assert margin.measure == (tolerated, f"it falls at {tolerated + 1}" if tolerated < 5 else "")


def test_every_concern_has_a_plot_and_a_remedy_and_every_measure_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "assess.md").read_text()
    for name, criterion in ALL_CRITERIA.items():
        assert (name in _PLOTS) == bool(criterion.complaint) == bool(criterion.remedy)
        assert f"`{name}`" in manual


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "Name one thing"),
        ({"bundle": "a", "run": "b"}, "Name one thing"),
        ({"bundle": "missing"}, "does not exist"),
        ({"bundle": "a", "twin": {"engine": "drake"}}, "every engine"),
    ],
)
def test_bad_requests_are_refused_and_leave_nothing(arguments, complaint):
    with pytest.raises(SimrealError, match=complaint):
        simreal.assess(**arguments)
    assert not list(Path().glob("runs/*"))
