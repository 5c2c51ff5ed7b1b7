"""What a run says about itself: statistics, `report.html`, and comparisons."""
