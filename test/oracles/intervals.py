"""Intervals and pass@k from SciPy, and a jackknife by brute force."""

import json
import sys

import numpy as np
from scipy import special, stats


def jackknife(clusters):
    left_out = [np.concatenate(clusters[:i] + clusters[i + 1 :]).mean() for i in range(len(clusters))]
    deviations = np.array(left_out) - np.concatenate(clusters).mean()
    return (len(clusters) - 1) / len(clusters) * np.sum(deviations**2)


ask = json.load(sys.stdin)
json.dump(
    {
        "critical": [stats.t.ppf(0.975, degrees) for degrees in ask["degrees"]],
        "student": list(stats.ttest_1samp(ask["values"], 0).confidence_interval()),
        "wilson": [list(stats.binomtest(k, n).proportion_ci(method="wilson")) for k, n in ask["tosses"]],
        "jackknife": jackknife(ask["clusters"]),
        "passAt": [1 - special.comb(n - passed, k) / special.comb(n, k) for k, n, passed in ask["passes"]],
    },
    sys.stdout,
)
