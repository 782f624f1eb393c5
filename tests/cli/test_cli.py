import subprocess
import sys

from tests.builders import read_result


def test_help_imports_no_torch():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "custom_nets", "--help"], capture_output=True, text=True, check=True
    ).stderr
    assert "typer" in imports
    assert "torch" not in imports


def test_the_demo_ends_on_a_report_and_can_run_again(tmp_path, kidneyseg):
    for _ in range(2):
        exit_code, console_text = kidneyseg("demo", "--output", tmp_path)
        assert exit_code == 0
        assert console_text.endswith("report.html\n")
    assert not read_result(tmp_path / "simulated_study")["flags"]


def test_a_missing_input_and_a_mistyped_option_are_reported(tmp_path, kidneyseg):
    assert kidneyseg("segment", tmp_path / "none", "-o", tmp_path / "out") == (
        1,
        f"Error: {tmp_path / 'none'} does not exist.\n",
    )
    exit_code, console_text = kidneyseg("segment", tmp_path, "-o", tmp_path / "out", "--veiw", "posterior")
    assert exit_code == 2
    assert "--view" in console_text
    assert not list(tmp_path.iterdir())


def test_monais_command_prints_only_the_root_cause(tmp_path):
    command = "-m monai.bundle run training --config_file bundles/tamunet_spect/configs/train.json --epocs 9"
    process = subprocess.run([sys.executable, *command.split()], capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.endswith("Error: There is no setting 'epocs'. Did you mean 'epochs'?\n")
