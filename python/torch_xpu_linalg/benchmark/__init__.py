"""The benchmark behind ``bench`` and ``demo``: rows → workloads → measurements → table."""
