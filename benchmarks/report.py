"""CPU seconds that a study's report takes beyond imports, as the median of three.

Usage: python benchmarks/report.py STUDY, in a home where that study has run.
"""

import sys
import time
from statistics import median

from dota_draft import api
from dota_draft.process import own_this_process
from dota_draft.studies.report.files import remove_report, report_folder


def seconds(name, quick, keep=False):
    if not keep:
        remove_report(report_folder(name))
    started = time.process_time()
    api.report(api.load_study(name), quick)
    return time.process_time() - started


if __name__ == "__main__":
    own_this_process()  # as the command does
    study = sys.argv[1]
    seconds(study, quick=False)  # the imports, and whatever is measured once
    for label, settings in {
        "after ablate, unchanged": {"quick": True, "keep": True},
        "after ablate, as SVG": {"quick": True},
        "by report, as PNG, SVG and PDF": {"quick": False},
    }.items():
        print(f"{label}: {median(seconds(study, **settings) for _ in range(3)):.2f} s")
