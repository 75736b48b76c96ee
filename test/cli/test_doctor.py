import pytest

from spice_ros.cli import doctor
from spice_ros.cli.main import main
from spice_ros.graph.store import Store
from spice_ros.runtime import model_cache


@pytest.fixture
def run_doctor(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    return lambda *arguments: (main(["doctor", *map(str, arguments)]), capsys.readouterr().out)


def test_doctor_runs_all_models_without_writing_files(run_doctor, tmp_path):
    status, output = run_doctor("--download", "--device", "cpu")
    assert status == 0 and "No problems found." in output
    assert all(
        f"{name} runs on cpu" in output for name in ("recognizer", "image encoder", "parser")
    )
    assert not list(tmp_path.iterdir())


def test_doctor_continues_after_a_failed_check(run_doctor, tmp_path):
    (tmp_path / "bad.db").write_text("not a store" * 100)
    status, output = run_doctor("--store", tmp_path / "bad.db", "--checkpoint", tmp_path)
    assert status == 1 and "2 problem(s)" in output
    assert "problem store:" in output and "not a checkpoint" in output


def test_doctor_lists_missing_models_with_a_hint(run_doctor, monkeypatch):
    monkeypatch.setattr(model_cache, "find_local_model_directory", lambda *_: None)
    status, output = run_doctor()
    assert (
        status == 0 and "openai/whisper-base.en" in output and "spice doctor --download" in output
    )


def test_check_store_reads_a_store_with_an_active_writer(tmp_path):
    with Store(tmp_path / "scene.db"):
        (result,) = doctor.check_store(str(tmp_path / "scene.db"), "")
    assert result.level == "ok" and "0 nodes" in result.message


def test_check_store_reports_an_unwritable_path(tmp_path):
    (tmp_path / "file").touch()
    (result,) = doctor.check_store(str(tmp_path / "file" / "scene.db"), "")
    assert result.level == "problem" and "cannot write" in result.message


@pytest.mark.parametrize(("device", "level"), [("auto", "warning"), ("cuda", "problem")])
def test_doctor_reports_a_failed_trial_kernel(monkeypatch, device, level):
    monkeypatch.setattr("spice_ros.runtime.devices.has_cuda_driver", lambda: True)
    monkeypatch.setattr("spice_ros.runtime.devices.find_cuda_error", lambda _: "no kernel image")
    assert list(doctor.check_cuda(device)) == [(level, "no kernel image")]
