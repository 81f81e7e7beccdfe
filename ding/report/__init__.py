"""From the folders of runs to a comparison: one page, with its plots and tables as files beside it."""

from ding.report.writing import write_report as write_report
