import demo
import make_history
import pandas as pd

import dslc


def test_the_policy_beats_least_squares_and_plans_tomorrow(tmp_path, capsys):
    demo.main(tmp_path)
    report = dslc.load(tmp_path / "policy.safetensors").report
    assert 0 < report.trained.regret < 0.85 * report.least_squares.regret
    assert report.saving.significant
    assert f"{report.least_squares.regret:.6g} for least squares" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "plan.csv").instance.tolist() == ["2030-08-29"]
    assert "the saving is significant" in (tmp_path / "report.html").read_text("utf-8")


def test_the_example_files_are_what_their_script_writes(tmp_path):
    make_history.main(tmp_path)
    for name in ("history.csv", "tomorrow.csv"):
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / name), pd.read_csv(demo.MODELS / name), atol=0.11
        )
