CREATE CONSTRAINT pipeline_graph IF NOT EXISTS FOR (marker:PipelineGraph) REQUIRE marker.slot IS UNIQUE
