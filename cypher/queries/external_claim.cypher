// The first SET takes the write lock, so that `info` is read under it.
MERGE (marker:PipelineGraph {slot: 0})
SET marker.slot = 0
WITH marker WHERE $replace OR marker.info IS NULL
SET marker.loader = $loader, marker.steps = 0, marker.info = null, marker.checksum = null
RETURN count(marker)
