"""Saving and loading: the same model comes back, and a bad file gets a clear error."""

import copy
import hashlib
import io
import json
import os
import random
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import model_zoo
import numpy as np
import pytest
from model_zoo import NEW_MATRIX, answers
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from tailsvm import Influence, RobustSVR, kernels, load, losses, save
from tailsvm._io.models import RECORDS, archive

Y = np.array([1.0, 2.0, 0.5, 9.0])


@pytest.fixture(scope="module")
def models():
    return model_zoo.fitted_models()


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in models.items():
        save(model, folder / name)
    return folder


def python(code, *arguments):
    paths = [str(Path(model_zoo.__file__).parent), *sys.path]
    threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    environment = os.environ | threads | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def rewrite(path, members, mend_checksums=True):
    if mend_checksums:
        names = sorted(set(members) - {"SHA256SUMS"})
        lines = [f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in names]
        members = members | {"SHA256SUMS": "".join(lines).encode()}
    with zipfile.ZipFile(path, "w") as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


@pytest.mark.slow
def test_a_new_process_predicts_bit_for_bit(models, folder):
    code = """if True:
        import json, pathlib, sys, model_zoo, tailsvm
        files = pathlib.Path(sys.argv[1]).iterdir()
        print(json.dumps({path.name: model_zoo.answers(tailsvm.load(path)) for path in files}))
    """
    run = python(code, folder)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {name: answers(model) for name, model in models.items()}


def test_every_fitted_attribute_comes_back_and_saves_to_the_same_bytes(models, folder, tmp_path):
    for name, model in models.items():
        loaded = load(folder / name)
        assert type(loaded) is type(model)
        assert set(vars(loaded)) == set(vars(model))
        for field, value in vars(model).items():
            if isinstance(value, str | float | int | np.ndarray):
                np.testing.assert_array_equal(getattr(loaded, field), value, f"{name}.{field}")
        save(loaded, tmp_path / name)
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_a_loaded_model_can_be_refitted_and_examined(tmp_path):
    model = RobustSVR("huber", kernel=kernels.Matern32() + kernels.Linear()).fit(NEW_MATRIX, Y)
    save(model, tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert answers(clone(loaded).fit(NEW_MATRIX, Y)) == answers(model)
    before, after = (Influence(m, NEW_MATRIX, Y).rows()["influence"] for m in (model, loaded))
    np.testing.assert_allclose(after, before, rtol=1e-4)


def test_every_kernel_and_loss_of_the_library_has_a_record():
    exported = {getattr(module, name) for module in (kernels, losses) for name in module.__all__}
    bases = {kernels.Kernel, losses.Loss, losses.BoxLoss, losses.SmoothLoss}
    assert exported - bases <= {record.kind for record in RECORDS}


def test_a_searchs_splitter_is_left_out_and_asked_for_on_refit(folder):
    with pytest.raises(ValueError, match="could not hold KFold"):
        load(folder / "grid_search").fit(NEW_MATRIX, [0, 1, 0, 1])


class OwnKernel(kernels.Gaussian):
    pass


class OwnLoss(losses.BoxLoss):
    lower, upper, epsilon, delta = -1.0, 1.0, 0.0, 0.1


def squares(X):
    return X**2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RobustSVR(kernel=OwnKernel() + kernels.Linear()), "OwnKernel cannot be saved"),
        (RobustSVR(OwnLoss()), "OwnLoss cannot be saved"),
        (RobustSVR(kernel=kernels.Gaussian().compose(squares)), "squares cannot be saved"),
        (LinearRegression(), "LinearRegression cannot be saved"),
    ],
)
def test_foreign_code_is_refused_by_name_and_the_old_file_stays(model, message, tmp_path):
    path = tmp_path / "m"
    path.write_text("old")
    with pytest.raises(ValueError, match=message):
        save(model.fit(NEW_MATRIX, Y), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_only_what_can_be_loaded_is_saved(models, tmp_path):
    with pytest.raises(NotFittedError):
        save(RobustSVR(), tmp_path / "m")
    with pytest.raises(ValueError, match="the model first"):
        save(tmp_path / "m", models["tube"])
    with pytest.raises(ValueError, match=r"cannot be saved.*n_jobs"):
        save(copy.copy(models["tube"]).set_params(n_jobs="all"), tmp_path / "m")
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_process_killed_while_saving_leaves_the_old_file_whole(folder, tmp_path):
    code = """if True:
        import os, signal, sys, zipfile, tailsvm
        write = zipfile.ZipFile.writestr
        def write_and_die(self, *arguments):
            write(self, *arguments)
            self.fp.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        zipfile.ZipFile.writestr = write_and_die
        tailsvm.save(tailsvm.load(sys.argv[1]), sys.argv[2])
    """
    path, old = tmp_path / "m", (folder / "tube").read_bytes()
    path.write_bytes(old)
    assert python(code, folder / "levels", path).returncode == -signal.SIGKILL
    assert path.read_bytes() == old
    assert [draft.stat().st_size > 0 for draft in tmp_path.glob("*.partial")] == [True]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_replacing_keeps_a_link_and_the_permissions(models, folder, tmp_path):
    path, link = tmp_path / "m", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    save(models["tube"], link)
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (
        (folder / "tube").read_bytes(),
        0o600,
    )


def test_a_file_cut_anywhere_is_refused(folder, tmp_path):
    data, path = (folder / "tube").read_bytes(), tmp_path / "m"
    for size in [*range(0, len(data), 7), *range(len(data) - 30, len(data))]:
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match="cut short" if size > 1 else "not a tailsvm model"):
            load(path)


def test_a_changed_byte_is_refused_or_lies_outside_the_model(folder, tmp_path):
    data, path, rng = (folder / "tube").read_bytes(), tmp_path / "m", random.Random(0)
    outcomes = []
    for _ in range(500):
        changed = bytearray(data)
        changed[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        path.write_bytes(changed)
        try:
            model = load(path)
        except ValueError as error:
            outcomes.append(str(error))
        else:  # The zip's own bookkeeping, such as a member's date.
            save(model, path)
            assert path.read_bytes() == data
    assert len(outcomes) > 400
    assert all(str(path) in message for message in outcomes)


def test_an_edited_number_is_noticed_even_in_a_sound_zip(folder, tmp_path):
    members = members_of(folder / "tube")
    members["model.json"] = members["model.json"].replace(b'"intercept": ', b'"intercept": 1, "": ')
    with pytest.raises(ValueError, match="changed since it was saved"):
        load(rewrite(tmp_path / "m", members, mend_checksums=False))


def test_a_newer_or_foreign_file_says_what_it_is(folder, tmp_path):
    newer = {"model.json": json.dumps({"format": "tailsvm", "version": 4}).encode()}
    with pytest.raises(ValueError, match=r"version 4 of the format.*Upgrade tailsvm"):
        load(rewrite(tmp_path / "m", newer, mend_checksums=False))
    with pytest.raises(ValueError, match="not a tailsvm model file"):
        load(rewrite(tmp_path / "m", {"xl/workbook.xml": b""}, mend_checksums=False))
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")


def test_an_array_that_needs_pickle_is_refused(folder, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    members = members_of(folder / "tube") | {"arrays/0.npy": pickled.getvalue()}
    with pytest.raises(ValueError, match="an array has the type object"):
        load(rewrite(tmp_path / "m", members))


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


ODD = [
    None,
    True,
    -1,
    0,
    7,
    0.5,
    10**400,
    "",
    "rbf",
    [],
    [[]],
    {},
    {"type": "float", "value": "nan"},
]


def scrambled(members, rng):
    """One change to the document or to an array's header, as a faulty writer might make."""
    if rng.random() < 0.15:
        name = rng.choice([name for name in members if name.endswith(".npy")])
        data = bytearray(members[name])
        data[rng.randrange(80)] = rng.choice(b"(),'019 <>fiUO\\\n{\xff")
        return members | {name: bytes(data)}
    document = json.loads(members["model.json"])
    found = list(places(document))
    (node, key), (other, other_key) = rng.choice(found), rng.choice(found)
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice([copy.deepcopy(other[other_key]), rng.choice(ODD)])
    return members | {"model.json": json.dumps(document).encode()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["huber_algebra", "levels", "three_classes", "precomputed", "grid_search", "tail"]
)
def test_a_scrambled_file_is_refused_or_gives_a_model_that_answers(name, folder, tmp_path):
    members, rng, n_refused = members_of(folder / name), random.Random(name), 0
    for _ in range(300):
        try:
            answers(load(rewrite(tmp_path / "m", scrambled(members, rng))))
        except ValueError:
            n_refused += 1
    assert 100 < n_refused < 300


@pytest.mark.parametrize(("key", "value"), [("column", True), ("terms", [])])
def test_an_additive_kernel_of_the_wrong_types_is_refused(key, value, tmp_path):
    members = members_of(Path(__file__).with_name("format_2") / "tariff.tsvm")
    document = json.loads(members["model.json"])
    node = next(node for node, name in places(document) if name == key)
    if key == "terms":
        node, key = node["terms"]["items"][0]["items"][0]["items"], 1
    node[key] = value
    with pytest.raises(ValueError, match="is damaged"):
        load(rewrite(tmp_path / "m", members | {"model.json": json.dumps(document).encode()}))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_a_file_past_a_limit_is_refused_under_a_cap(folder, tmp_path):
    members = members_of(folder / "tube")

    def claiming(name, member, size):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as file:
            for each, data in (members | {member: bytes(5_000_000)}).items():
                file.writestr(each, data)
            file.getinfo(member).file_size = size
        return tmp_path / name

    endless = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(endless, header)
    many = dict.fromkeys(map(str, range(archive.MAX_MEMBERS)), b"")
    cases = {
        claiming("large", "arrays/0.npy", 4 * 10**9): "the limit is 2,000,000,000",
        claiming("long", "model.json", 50_000_001): "the limit is 50,000,000",
        claiming("false size", "arrays/0.npy", 10): "is damaged",
        rewrite(tmp_path / "many", members | many): "the limit is 20,000",
        rewrite(tmp_path / "shape", members | {"arrays/0.npy": endless.getvalue()}): "is damaged",
        rewrite(tmp_path / "deep", members | {"model.json": b"[" * 10**6}): "is damaged",
    }
    code = """if True:
        import resource, sys
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        import tailsvm
        for path in sys.argv[1:]:
            try:
                print(tailsvm.load(path))
            except ValueError as error:
                print(error)
    """
    run = python(code, *cases)
    assert run.returncode == 0, run.stderr
    for expected, message in zip(cases.values(), run.stdout.splitlines(), strict=True):
        assert expected in message
