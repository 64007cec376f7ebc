"""The work of reading grows in step with the number of clips. It is counted in calls, which no busy machine changes."""

import cProfile
import pstats

import pytest

from polyp_metrics import score_tracking
from polyp_metrics.detection import ReadOptions


@pytest.mark.parametrize("layout", ["{clip}/labels/{clip}_{frame}.txt", "labels/{clip}_{frame}.txt"])
def test_ten_times_the_clips_take_ten_times_the_work(write, tmp_path, layout):
    def calls(clips):
        for clip in range(clips):
            for frame in (1, 2, 3):
                write(f"{clips}/gt/" + layout.format(clip=f"v{clip}", frame=frame), "0 0.5 0.5 0.2 0.2 2\n")
                write(f"{clips}/pred/v{clip}_{frame}.txt", "0 0.5 0.5 0.2 0.2 0.9 1\n")
        files, profile = (tmp_path / str(clips) / side for side in ("gt", "pred")), cProfile.Profile()
        summary = profile.runcall(score_tracking, *files, ReadOptions(frame_size=(80, 64))).summary
        assert (summary["videos"], summary["hota"]) == (clips, 1)
        return pstats.Stats(profile).total_calls

    calls(2)  # The first run imports the readers.
    assert calls(100) < 10.5 * calls(10)
