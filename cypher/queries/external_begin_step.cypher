// Locks the marker. Returns how many steps this loader has committed, or no row if another took over.
MATCH (marker:PipelineGraph)
SET marker.slot = 0
WITH marker, marker.steps AS committed WHERE marker.loader = $loader
SET marker.steps = $step + 1
RETURN committed
