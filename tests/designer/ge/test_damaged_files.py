"""Whatever is done to a file, opening it soon gives a design or a CellcraftError."""

import random
import re
import subprocess
import sys

import pytest

import cellcraft as cc
from tests import reference
from tests.designer.ge.graphdefs import node, placeholder

MODELS = reference.FOLDER / "models"
PROTOTXT, WEIGHTS = (MODELS / "caffe" / f"mtcnn_det1.{s}" for s in ("prototxt", "caffemodel"))
GRAPH = MODELS / "tensorflow" / "ge_sample_tf_test.pb"
TEXT = "".join(
    [
        placeholder("x", -1, 4, 4, 1),
        node(
            "w",
            "Const",
            value="tensor { dtype: DT_FLOAT float_val: 1 tensor_shape { "
            "dim { size: 2 } dim { size: 2 } dim { size: 1 } dim { size: 3 } } }",
        ),
        node("c", "Conv2D", "x", "w", strides="list { i: [1, 2, 2, 1] }", padding='s: "SAME"'),
        node("axis", "Const", value="tensor { dtype: DT_INT32 tensor_shape { } int_val: 3 }"),
        node("y", "Split", "axis", "c", num_split="i: 3"),
    ]
).encode()
NUMBERS = [
    b"0",
    b"-1",
    b"7",
    b"65536",
    b"2147483647",
    b"4000000000",
    b"1" + b"0" * 19,
    b"1e400",
    b"nan",
]
MEMORY_CAP = 2**31


def mutate(content, chooser):
    # The start of a file has most of its structure.
    at = chooser.randrange(min(len(content), chooser.choice([300, len(content)])))
    numbers = list(re.finditer(rb"(?<=[ \[])\d[\d.]*", content))
    lines = content.split(b"\n")
    match chooser.randrange(6):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + b"\xff\xff\xff\xff\x07" + content[at + 1 :]
        case 2 | 3 if numbers:
            start, end = chooser.choice(numbers).span()
            return content[:start] + chooser.choice(NUMBERS) + content[end:]
        case 4 if numbers:
            lines[chooser.randrange(len(lines))] = chooser.choice(lines)
            return b"\n".join(lines)
    return content[:at] + bytes([content[at] ^ 1 << chooser.randrange(8)]) + content[at + 1 :]


def open_mutants(count):
    chooser, refused = random.Random(0), 0
    prototxt, weights = PROTOTXT.read_bytes(), WEIGHTS.read_bytes()
    ways = [
        (prototxt, cc.ge.parse_caffe),
        (prototxt, lambda mutant: cc.ge.parse_caffe(mutant, weights)),
        (weights, lambda mutant: cc.ge.parse_caffe(prototxt, mutant)),
        (weights, cc.ge.parse_caffe),
        (GRAPH.read_bytes(), cc.ge.parse_tensorflow),
        ((MODELS / "tensorflow" / "fsrcnn_x2.pb").read_bytes(), cc.ge.parse_tensorflow),
        (TEXT, cc.ge.parse_tensorflow),
    ]
    for content, parse in ways * count:
        try:
            design = parse(mutate(content, chooser))
        except cc.CellcraftError:
            refused += 1
            continue
        assert design.picture("dot") and design.tree() and design.summary()
        assert cc.Design.from_json(design.to_json()).to_json() == design.to_json()
    return refused


@reference.needs_folder
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's RLIMIT_DATA")
def test_mutants_open_or_are_refused_under_a_memory_cap():
    script = f"""
import resource, warnings
from tests.designer.ge.test_damaged_files import open_mutants
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
warnings.simplefilter("ignore")
print(open_mutants(60))
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=reference.ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-3000:]
    assert 100 < int(done.stdout) < 400


def huge_const(size):
    shape = f"tensor_shape {{ dim {{ size: {size} }} dim {{ size: {size} }} }}"
    return node("c", "Const", value=f"tensor {{ dtype: DT_FLOAT {shape} float_val: 1 }}").encode()


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 28163\n"
LAYER = b'input: "x" layer { name: "a" type: "InnerProduct" bottom: "%s" top: "a" %s }'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pb", POINTER, "git-lfs pointer"),
        ("a.prototxt", POINTER, "git-lfs pointer"),
        ("a.pb", b"", "empty"),
        ("a.pb", b"\x08\x01\x12\x02\x0a\x00", "SavedModel"),
        ("a.prototxt", b"a {" * 5000, "nest"),
        ("a.prototxt", b'net: "lenet.prototxt"\nbase_lr: 0.01', "solver"),
        ("a.prototxt", b'layers { layer { name: "conv1" } }', "V0"),
        ("a.prototxt", LAYER % (b"a", b""), "reads 'a', which no layer before it writes"),
        ("a.prototxt", LAYER % (b"x", b"inner_product_param { num_output: many }"), "num_output"),
        ("a.prototxt", LAYER % (b"x", b"inner_product_param { num_output: 4000000000 }"), "2 GB"),
        ("a.prototxt", LAYER % (b"x", b"blobs { shape { dim: 4000000000 } data: 1 }"), "holds 1"),
        ("a.pbtxt", huge_const(10**5), "100000×100000 values and holds 1"),
        ("a.pbtxt", (node("a", "Abs", "b") + node("b", "Abs", "a")).encode(), "cycle"),
        ("a.pbtxt", node("a", "Abs", "gone").encode(), "'gone:0', which nothing makes"),
        ("a.pbtxt", placeholder("a").encode() * 2, "2 nodes named 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(cc.CellcraftError, match=cause):
        cc.Design.open(tmp_path / name)


@reference.needs_folder
@pytest.mark.parametrize(
    ("file", "lost", "cause"),
    [
        (GRAPH, 9, "cut short"),
        (WEIGHTS, 9, "cut short"),
        (PROTOTXT, 1, r'line \d+: .*"}" is missing'),
    ],
    ids=["pb", "caffemodel", "prototxt"],
)
def test_a_file_without_its_end_is_refused(file, lost, cause, tmp_path):
    content = file.read_bytes().rstrip() if file is PROTOTXT else file.read_bytes()
    (tmp_path / file.name).write_bytes(content[:-lost])
    with pytest.raises(cc.CellcraftError, match=cause):
        cc.Design.open(tmp_path / file.name)


@reference.needs_folder
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (POINTER, "git-lfs pointer"),
        (MODELS / "caffe" / "mtcnn_det2.caffemodel", r"10×\?×3×3, but mtcnn_det2.* has 28×3×3×3"),
        (MODELS / "caffe" / "wechat_sr.caffemodel", "conv1|none of"),
        (MODELS / "caffe" / "absent.caffemodel", "absent"),
    ],
    ids=["pointer", "other sizes", "other names", "absent"],
)
def test_the_wrong_weights_are_refused(weights, cause):
    with pytest.raises(cc.CellcraftError, match=cause):
        cc.Design.open(PROTOTXT, weights)


@reference.needs_folder
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b" # a { remark\r"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: "# 卷积\n".encode("gbk") + text + b"# the end",
    ],
    ids=["CRLF", "comments and CR", "byte-order mark", "a comment in another encoding"],
)
def test_a_prototxt_reads_alike_however_it_was_saved(change):
    clean = PROTOTXT.read_bytes().replace(b"\r", b"")
    assert cc.Design.open(change(clean)).to_json() == cc.Design.open(clean).to_json()
