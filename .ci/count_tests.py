"""Prints `N passed, N failed` from the events that `bazel test --build_event_json_file` wrote."""

import json
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def count(events: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in events.read_text().splitlines():
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", []):
            if output["name"] == "test.xml":
                report = ElementTree.parse(unquote(urlparse(output["uri"]).path))
                counts.update(outcome(case) for case in report.iter("testcase"))
    return counts


if __name__ == "__main__":
    totals = count(Path(sys.argv[1]))
    # A step that failed without a failing case, such as a linter or the build, still counts.
    failed = max(totals["failed"], int(sys.argv[2]))
    skipped = f", {totals['skipped']} skipped" if totals["skipped"] else ""
    print(f"{totals['passed']} passed, {failed} failed{skipped}")
