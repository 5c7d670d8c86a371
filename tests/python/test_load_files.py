"""pumice.load on archives that are repacked, damaged or made to do harm."""

import contextlib
import random
import zipfile

import pytest
import torch
from torch.testing import assert_close

import archives
import pumice

GRAPH = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU())


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "m.pt2"
    return archives.save(path, model, (torch.randn(2, 4),), None, [{0: torch.export.Dim("n")}])


@pytest.fixture
def contents(original):
    return archives.entries(original)


@pytest.fixture
def load(tmp_path):
    def write_and_load(contents, **options):
        if isinstance(contents, dict):
            return pumice.load(archives.write(tmp_path / "other.zip", contents, **options))
        (tmp_path / "other.zip").write_bytes(contents)
        return pumice.load(tmp_path / "other.zip")

    return write_and_load


@pytest.mark.parametrize("folder", ["", "renamed/", "two/levels/"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_repacked_archive(folder, compression, model, contents, load):
    contents["data/sample_inputs/model.pt"] = b"never unpickled"
    x = torch.randn(3, 4)
    assert_close(load(contents, folder=folder, compression=compression)(x), model(x))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_storage_of_several_pieces(compression, load, tmp_path):
    table = torch.nn.Embedding.from_pretrained(torch.arange(4400.0)[:, None].repeat(1, 1000))
    rows = torch.tensor([0, 4194, 4399])
    contents = archives.entries(archives.save(tmp_path / "m.pt2", table, (rows,)))
    assert_close(load(contents, compression=compression)(rows), table(rows))


def test_what_is_no_model(original, contents, load, tmp_path):
    with pytest.raises(FileNotFoundError):
        pumice.load(tmp_path / "missing.pt2")
    torch.save({}, tmp_path / "pickle.pt")
    for data, message in [
        (b"", r"other\.zip: the file is empty"),
        (original.read_bytes()[:-100], "not a zip archive, or is cut short"),
        ((tmp_path / "pickle.pt").read_bytes(), r"torch\.export\.save did not write it"),
        ({**contents, GRAPH: contents[GRAPH][:-9]}, r"model\.json is not valid JSON"),
        ({**contents, GRAPH: "[" * 100_000}, r"model\.json is not valid JSON: too deep"),
        ({**contents, GRAPH: "{}"}, 'lacks "schema_version"'),
    ]:
        with pytest.raises(ValueError, match=message):
            load(data)


def test_an_entry_that_cannot_be_unpacked(contents, load, tmp_path):
    with pytest.raises(ValueError, match="neither stored nor deflated"):
        load(contents, compression=zipfile.ZIP_BZIP2)
    with zipfile.ZipFile(tmp_path / "short.pt2", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(f"model/{name}", data)
        archive.getinfo(f"model/{GRAPH}").compress_size //= 2
    with pytest.raises(ValueError, match=r"model\.json is damaged: it does not unpack"):
        load((tmp_path / "short.pt2").read_bytes())


def test_a_flipped_bit_in_a_weight(original, contents, load):
    data = bytearray(original.read_bytes())
    data[data.index(contents["data/weights/weight_0"]) + 5] ^= 1
    with pytest.raises(ValueError, match="weight_0 is damaged"):
        load(data)


def ints(*values):
    return [{"as_int": value} for value in values]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sizes": ints(4, 4)}, "lies outside the 48 bytes"),
        ({"storage_offset": {"as_int": 1}}, "lies outside"),
        ({"storage_offset": {"as_int": -1}}, "lies outside"),
        ({"strides": ints(-4, 1)}, "lies outside"),
        ({"strides": ints(2**63 - 1, 1)}, "lies outside"),
        ({"sizes": ints(2**21 + 1, 1), "strides": ints(2**43, 1)}, "lies outside"),
        ({"dtype": 8}, "lies outside"),
        ({"strides": ints(1)}, "differ in number"),
        ({"sizes": ints(-3, 4)}, "negative size"),
        ({"sizes": ints(2**32, 2**32), "strides": ints(0, 0)}, "passes the limit"),
        ({"sizes": ints(1) * 65, "strides": ints(1) * 65}, "65 dims, and the limit is 64"),
    ],
)
def test_a_weight_outside_its_storage(fields, message, contents, load):
    def edit(table):
        table["config"]["0.weight"]["tensor_meta"].update(fields)

    with pytest.raises(ValueError, match=rf"parameter '0\.weight': .*{message}"):
        load(archives.edited(contents, WEIGHTS, edit))


def test_a_storage_comes_only_from_the_archive(contents, load, tmp_path):
    outside = tmp_path / "outside"
    outside.write_bytes(contents["data/weights/weight_0"])

    def edit(table):
        table["config"]["0.weight"]["path_name"] = str(outside)

    with pytest.raises(ValueError, match=r"the archive lacks .*outside"):
        load(archives.edited(contents, WEIGHTS, edit))


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        (
            WEIGHTS,
            lambda j: j["config"]["0.bias"].update(use_pickle=True),
            "'0.bias': it is pickled",
        ),
        (WEIGHTS, lambda j: j["config"]["0.bias"]["tensor_meta"].update(dtype=11), "complex128"),
        (GRAPH, lambda j: j["schema_version"].update(major=9), "schema version 9"),
    ],
)
def test_what_is_valid_but_not_supported(name, edit, message, contents, load):
    with pytest.raises(NotImplementedError, match=message):
        load(archives.edited(contents, name, edit))


def test_a_value_used_before_it_is_computed(contents, load):
    def edit(program):
        program["graph_module"]["graph"]["nodes"].reverse()

    with pytest.raises(ValueError, match="relu: 'linear' is used before it is computed"):
        load(archives.edited(contents, GRAPH, edit))


def slots(value):
    """Every container within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def test_random_damage_gives_an_error_or_a_result(original, contents, load):
    choice = random.Random(0).choice

    def spoil(document):
        container, key = choice(list(slots(document)))
        container[key] = choice([None, -1, 0, 3, 2**62, 1.5, "", "input", "((((", [], {}, True])

    def flipped():
        data = bytearray(original.read_bytes())
        data[choice(range(len(data)))] ^= 1 << choice(range(8))
        return data

    survivors = 0
    for _ in range(150):
        for damaged in (flipped(), archives.edited(contents, choice([GRAPH, WEIGHTS]), spoil)):
            with contextlib.suppress(ValueError, TypeError, RuntimeError, IndexError):
                load(damaged)(torch.ones(2, 4))
                survivors += 1
    assert 0 < survivors < 300
