"""No output option replaces a file that the command reads."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from polyp_jax.cli import main as polyp_jax
from polyp_metrics.cli import main as polyp_metrics
from polyp_metrics.formats.images import write_png

STORED = Path(__file__).parent / "stored/1/run"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("gt/a.png", "gt/b.png", "maps/a.png", "maps/b.png", "other/a.png", "other/b.png", "far.png"):
        write_png(tmp_path / name, np.pad(np.ones((8, 8), bool), 4))
    for name in ("mot/v.txt", "tracks/v.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("1,1,0,0,9,9,1,-1,-1,-1\n")
    write_png(tmp_path / "maps/b.png", np.pad(np.ones((8, 8), bool), 4), software="polyp-jax edit")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nseqLength=1\n")
    (tmp_path / "clusters.csv").write_text("frame,cluster\na,1\nb,2\n")
    shutil.copy(tmp_path / "clusters.csv", tmp_path / "table.csv")
    (tmp_path / "train.toml").write_text("steps = 1\n")
    (tmp_path / "far.png").rename(tmp_path / "far")
    (tmp_path / "other/b.png").unlink()
    (tmp_path / "other/b.png").symlink_to(tmp_path / "far")
    (tmp_path / "alias").symlink_to(tmp_path / "mot")

    def call(line):
        monkeypatch.setattr("sys.argv", line.split())
        with pytest.raises(SystemExit) as end:
            (polyp_jax if line.startswith("polyp-jax") else polyp_metrics)()
        return end.value.code, capsys.readouterr().err

    return call


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "segment gt maps --json gt/a.png",
        "segment gt maps --per-image maps/../maps/b.png",
        "segment gt maps --by clusters.csv --json clusters.csv",
        "detect mot tracks --by clusters.csv --froc clusters.csv",
        "track mot tracks --by clusters.csv --json clusters.csv",
        "table gt a=maps b=other --clusters table.csv --out .",
        "segment gt maps --compare other --json far",
        "segment gt maps --clusters clusters.csv --per-image clusters.csv",
        "segment gt maps --json new --per-image ./new",
        "detect mot tracks --froc tracks/v.txt",
        "detect mot tracks --json alias/v.txt",
        "track alias tracks --json mot/v.txt",
        "track mot/v.txt tracks/v.txt --json seqinfo.ini",
        "quality gt maps --json maps/a.png",
        "quality gt maps --clusters clusters.csv --json clusters.csv",
        "verify segment gt/a.png maps/a.png --json gt/a.png",
        "verify detect mot tracks --json mot/v.txt",
        "verify track mot tracks --json tracks/v.txt",
        "polyp-jax plan --topology v5e:2x4 --config train.toml --json train.toml",
    ],
)
def test_an_output_that_would_replace_an_input_is_refused(run, tmp_path, line):
    before = contents(tmp_path)
    status, error = run(line if line.startswith("polyp-jax") else f"polyp-metrics {line}")
    assert (status, "overwritten" in error) == (2, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "line",
    [
        "polyp-jax review run/benchmark --results --json run/benchmark/manifest.json",
        "polyp-jax review run/benchmark --results --json run/benchmark/review/blind-9f86d081884c7d65.json",
        "polyp-metrics robustness run/benchmark m=run/predictions/model --out run --clusters run/report.csv",
        "polyp-jax run gt --out run --clusters run/report.csv",
    ],
)
def test_a_benchmark_and_its_clusters_are_inputs_too(run, tmp_path, line):
    shutil.copytree(STORED, tmp_path / "run")
    shutil.copy(tmp_path / "clusters.csv", tmp_path / "run/report.csv")
    before = contents(tmp_path)
    status, error = run(line)
    assert (status, "overwritten" in error) == (2, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "line",
    [
        "segment gt maps --json maps/scores.json --per-image maps/scores.csv",
        "detect mot tracks --json tracks/scores.json --froc tracks/froc.csv",
    ],
)
def test_a_result_may_be_kept_beside_the_inputs_and_written_again(run, line):
    assert [run(f"polyp-metrics {line}")[0] for _ in range(2)] == [0, 0]
