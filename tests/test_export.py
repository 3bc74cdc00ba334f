import json
import shutil

import numpy as np
import onnx
import pytest
import shapes
import torch
from onnx import numpy_helper

from floatpose.export import from_runs, model_command
from floatpose.export.graphs import to_onnx
from floatpose.export.quantise import quantised
from floatpose.runtime import Estimator, InputError
from floatpose.runtime.backends.cpu import CpuGraph
from floatpose.train.backbone_specs import BACKBONES
from floatpose.train.pose_net import PoseNet


def test_a_model_folder_is_portable_and_keeps_the_contract(trained, model):
    text = (model / "model.json").read_text()
    manifest = json.loads(text)
    assert str(trained.parent) not in text
    assert manifest["accuracy"][f"{trained.name}/val.json"]["ar"] > 85
    assert manifest["pose"]["inputs"] == {
        "images": {"dtype": "uint8", "shape": ["batch", 64, 64, 3]}
    }
    assert manifest["pose"]["outputs"]["keypoints"]["shape"] == ["batch", 4, 2]
    for name in ("pose.onnx", "detector.onnx"):
        graph = onnx.load(model / name)
        onnx.checker.check_model(graph)
        assert (graph.ir_version, [o.version for o in graph.opset_import]) == (8, [17])
        assert any(t.data_type == onnx.TensorProto.INT8 for t in graph.graph.initializer)


@pytest.mark.parametrize(
    ("backbone", "size", "count", "integer_operator"),
    [
        ("dinov2-small", (42, 56), 26, "MatMulInteger"),
        ("mobilenetv3", (96, 64), 133, "Cast"),
        ("resnet18", (64, 96), 1, "QuantizeLinear"),
        ("resnet50", (64, 64), 5, "QuantizeLinear"),
    ],
)
def test_every_backbone_exports_for_any_skeleton(backbone, size, count, integer_operator):
    torch.manual_seed(0)
    spec = BACKBONES[backbone]
    net = PoseNet(spec, size, count, pretrained=False).eval()
    images = np.random.default_rng(0).integers(0, 256, (3, size[1], size[0], 3), np.uint8)
    keypoints, scores = (out.detach().numpy() for out in net(torch.from_numpy(images)))
    model = to_onnx(net, {"images": images})
    outputs = CpuGraph(model.SerializeToString(), backbone)({"images": images})
    np.testing.assert_allclose(outputs["keypoints"], keypoints, atol=0.1)

    small = quantised(model, images, spec.integer_convolutions)
    onnx.checker.check_model(small)
    assert integer_operator in {node.op_type for node in small.graph.node}
    assert small.ByteSize() < 0.35 * model.ByteSize()
    outputs = CpuGraph(small.SerializeToString(), backbone)({"images": images})
    np.testing.assert_allclose(outputs["scores"], scores, atol=0.05)


def spoiled(model):
    """The graph with one upsampling kernel the wrong way round."""
    for tensor in model.graph.initializer:
        if list(tensor.dims[2:]) == [4, 4]:
            flipped = numpy_helper.to_array(tensor)[..., ::-1, ::-1].copy()
            tensor.CopyFrom(numpy_helper.from_array(flipped, tensor.name))
            return model
    raise AssertionError("no such kernel")


@pytest.mark.parametrize(
    ("stage", "message"), [("to_onnx", "FP32 keypoints"), ("quantised", "INT8")]
)
def test_an_export_that_disagrees_is_refused(
    trained, tmp_path, monkeypatch, capsys, stage, message
):
    real = getattr(from_runs, stage)
    monkeypatch.setattr(from_runs, stage, lambda *arguments: spoiled(real(*arguments)))
    with pytest.raises(SystemExit, match="1"):
        model_command.main(["--pose", str(trained / "pose"), "--out", str(tmp_path / "model")])
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "export refused" in last_line
    assert message in last_line
    assert not list(tmp_path.iterdir())


def test_fp32_with_another_models_detector(trained, model, tmp_path):
    arguments = ["--pose", trained / "pose", "--detector", model, "--out", tmp_path / "model"]
    model_command.main([*map(str, arguments), "--precision", "fp32"])
    creature = shapes.Creature(150, 100, 70)
    poses = Estimator(tmp_path / "model").estimate(shapes.picture([creature]))
    np.testing.assert_allclose(poses.keypoints, [creature.keypoints], atol=6)
    with pytest.raises(SystemExit, match="2"):
        model_command.main([*map(str, arguments)])


def rewrite(folder, change):
    manifest = json.loads((folder / "model.json").read_text())
    change(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


def test_a_version_1_folder_gives_the_same_keypoints(model, estimator, tmp_path):
    def as_first_version(manifest):
        del manifest["fusion"], manifest["detector"]["max_shrink"]
        manifest["version"] = 1

    rewrite(shutil.copytree(model, tmp_path / "old"), as_first_version)
    image = shapes.picture([shapes.Creature(150, 100, 70)])
    old, new = (e.estimate(image).keypoints for e in (Estimator(tmp_path / "old"), estimator))
    np.testing.assert_allclose(old, new, atol=1e-3)
    assert len(old) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "pose.onnx").write_bytes(b"cut"), "pose.onnx is damaged"),
        (lambda f: (f / "detector.onnx").unlink(), "cannot read .*detector.onnx"),
        (lambda f: (f / "model.json").unlink(), "has no model.json"),
        (lambda f: (f / "model.json").write_text("{"), "not valid JSON"),
        (lambda f: rewrite(f, lambda m: m.update(version=3)), "format version 3.*upgrade"),
        (lambda f: rewrite(f, lambda m: m["pose"].update(file="../x.onnx")), "pose.file"),
        (lambda f: rewrite(f, lambda m: m["pose"].update(size=[32, 32])), "does not fit"),
        (lambda f: rewrite(f, lambda m: m.update(skeleton={"names": ["a"]})), "4 keypoints for 1"),
    ],
)
def test_a_damaged_model_folder_names_the_cause(model, tmp_path, damage, message):
    damage(shutil.copytree(model, tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        Estimator(tmp_path / "copy")
