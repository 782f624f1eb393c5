import json
import subprocess
import sys

import pydicom

from custom_nets.bundle.paths import PACKAGE_DIRECTORY
from tests.builders import write_torso_series

# Python's audit hooks report every connection and name lookup that Python code makes.
AUDITED_SCRIPT = """
import json, sys
sys.addaudithook(
    lambda event, arguments: event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
    and print("NETWORK", event, arguments)
)
from custom_nets.cli.main import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
"""


def test_inference_uses_no_network_and_only_dicom_output_names_the_patient(tmp_path, study_file):
    dataset = pydicom.dcmread(study_file)
    dataset.update({"PatientName": "Secret^Name", "PatientID": "Secret42"})
    dataset.save_as(study_file)
    write_torso_series(tmp_path / "ct", [0, 5, 10], PatientName="Secret^Name", PatientID="Secret43")
    options = ["--dicom", "--probabilities", "--output", str(output_directory := tmp_path / "out")]
    commands = [["segment", str(tmp_path / "ct"), *options], ["renogram", str(study_file), *options]]
    process = subprocess.run(
        [sys.executable, "-c", AUDITED_SCRIPT, json.dumps(commands)],
        cwd=PACKAGE_DIRECTORY.parent,
        capture_output=True,
        check=True,
    )
    assert b"NETWORK" not in process.stdout
    assert b"Secret" not in process.stdout + process.stderr
    paths = [path for path in output_directory.rglob("*") if path.is_file()]
    identifying_names = {path.name for path in paths if b"Secret" in path.read_bytes()}
    assert identifying_names == {"segmentation.dcm", "measurements.dcm", "structures.dcm", "summary.dcm", "report.dcm"}
