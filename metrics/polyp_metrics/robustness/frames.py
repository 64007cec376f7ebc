"""Every segmenter's scores on every sample, for the reader's own analysis."""

from functools import cache

from polyp_metrics.robustness.counts import MISSED_RATE, sample_scores
from polyp_metrics.robustness.scoring import RobustnessResult
from polyp_metrics.segmentation.scores import DICE, FPR, IOU
from polyp_metrics.stats.tables import Table


def frames_csv(result: RobustnessResult) -> str:
    """A row for each segmenter, variant and frame. A cell is empty where its score is undefined."""
    scores = list(dict.fromkeys((DICE, IOU, FPR, MISSED_RATE, *result.drop_scores)))
    datasets, variants = {source.id: source.dataset for source in result.manifest.sources}, result.manifest.definitions
    # `Table` would take seconds over so many rows, so it only quotes the names.
    quoted = cache(lambda *names: Table(names, []).to_csv().removesuffix("\n"))
    header = ["segmenter", "variant", "id", "dataset", "tp", "fp", "fn", "tn", *(score.name for score in scores)]
    lines = [quoted(*header, "drop", "net_drop", "adjusted_drop")]
    for name, pixels in result.pixels.items():
        dice = sample_scores(DICE, pixels, variants)
        for variant in dice.values:
            drops = [dice.drops(variant, kind) for kind in dice.kinds_of_drop]
            for id, each in pixels[variant].items():
                values = [*map(each.value, scores), *(drop.get(id) for drop in drops)]
                cells = ",".join(["" if value is None else f"{value:z}" for value in values])
                names = f"{quoted(name, variant)},{quoted(id, datasets[id])}"
                lines.append(f"{names},{each.tp},{each.fp},{each.fn},{each.tn},{cells}")
    return "\n".join(lines) + "\n"
