"""Draws the benchmark's JSON lines as an SVG: plot.py < results.jsonl > performance.svg."""

import json
import math
import sys

TARGETS = {
    "keyed/3/1k": 1,
    "keyed/16/1k": 3,
    "keyed/64/1k": 6,
    "keyed/160/1k": 10,
    "keyed/3/50k": 1,
    "keyed/16/50k": 2,
    "hop/3": 2,
    "hop/16": 5,
    "hop/64": 8,
    "hop/256": 12,
    "hop-churn/64": 4,
    "nats/peer": 2,
    "nats/limit": 0.9,
    "jetstream/limit": 0.95,
    "amqp/limit": 0.95,
    "kafka/limit": 0.95,
    "traced/manual": 0.9,
    "ordering/nats": 0.9,
}
ROW = 26


def x_of(ratio: float) -> float:
    return round(330 + 85 * math.log2(ratio), 1)


def main() -> None:
    ratios = {line["case"]: line["ratio"] for line in map(json.loads, sys.stdin)}
    height = ROW * len(TARGETS) + 60
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}"')
    print('  font-family="sans-serif" font-size="13" fill="#1b2230">')
    print('<rect width="100%" height="100%" fill="#fff"/>')
    for tick in (0.25, 0.5, 1, 2, 4, 8, 16):
        print(f'<path d="M{x_of(tick)} 10V{height - 48}" stroke="#d5dae3"/>')
        print(f'<text x="{x_of(tick)}" y="{height - 32}" text-anchor="middle">{tick}x</text>')
    for row, (case, target) in enumerate(TARGETS.items()):
        ratio, y = ratios[case], 24 + ROW * row
        colour = "#0d9268" if ratio >= target else "#2563eb"
        print(f'<text x="10" y="{y + 4}">{case}</text>')
        print(f'<path d="M{x_of(1)} {y}H{x_of(ratio)}" stroke="{colour}" stroke-width="14"/>')
        print(f'<path d="M{x_of(target)} {y - 10}v20" stroke="#1b2230" stroke-width="2"/>')
        print(f'<text x="{x_of(max(ratio, target, 1)) + 8}" y="{y + 4}">{ratio:.2f}</text>')
    legend = "Right of 1x, Antecede is faster. The black mark is the target; green bars meet it."
    print(f'<text x="360" y="{height - 10}" text-anchor="middle" fill="#636c7e">{legend}</text></svg>')


if __name__ == "__main__":
    main()
