import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

TRAIN = "examples/digits/train"
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "btl",
    "self,vader",
    "-n",
    "2",
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows, path = (
        np.column_stack(load_digits(return_X_y=True)),
        tmp_path_factory.mktemp("data") / "digits.csv",
    )
    rows[7, 20] = np.nan
    np.savetxt(path, rows, "%g", ",")
    return path


@pytest.fixture(scope="module")
def alone(data):
    saved = data.with_name("alone.safetensors")
    return subprocess.run(
        [TRAIN, data, saved], check=True, capture_output=True, text=True
    ).stdout, load_file(saved)


def until_first_save(command):
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    while "accuracy" not in (line := process.stdout.readline()):
        assert line
    return process


def test_it_learns_and_rolls_back_the_steps_that_meet_a_nan(alone):
    assert float(re.findall(r"accuracy (.*)", alone[0])[-1]) >= 0.95
    assert alone[1]["hidden.steps"] == 1500 - alone[0].count("rolled back") < 1500


def test_a_run_that_is_killed_resumes_to_the_same_weights(data, alone, tmp_path):
    command = [TRAIN, data, tmp_path / "state"]
    with until_first_save(command) as process:
        process.kill()
    assert load_file(command[2])["next_step"] < 1500
    subprocess.run(command, check=True, capture_output=True)
    np.testing.assert_equal(load_file(command[2]), alone[1])


def test_two_ranks_give_the_weights_of_one_process(data, alone, tmp_path):
    subprocess.run([*MPIRUN, TRAIN, data, tmp_path / "state", "--mpi"], check=True, timeout=60)
    for name, weights in load_file(tmp_path / "state").items():
        np.testing.assert_allclose(weights, alone[1][name], rtol=0, atol=1e-5, err_msg=name)


def test_when_a_rank_dies_the_job_fails_and_the_saved_state_is_whole(data, alone, tmp_path):
    with until_first_save([*MPIRUN, TRAIN, data, tmp_path / "state", "--mpi"]) as job:
        subprocess.run(["pkill", "-KILL", "--newest", "--parent", str(job.pid)], check=True)
        assert job.wait(30) != 0
    assert load_file(tmp_path / "state").keys() == alone[1].keys()
