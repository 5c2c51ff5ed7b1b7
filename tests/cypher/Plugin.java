import java.util.stream.Stream;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.UserFunction;

/** Routines that a user's server might have, some named as if they were Neo4j's own. */
public class Plugin {
    public static class Row {
        public String value = "plugin";
    }

    @UserFunction("point.mine")
    public String inBuiltInNamespace() {
        return "plugin";
    }

    @UserFunction("coll.sort")
    public String builtInOnNewerServers() {
        return "plugin";
    }

    @Procedure("vector.mine")
    public Stream<Row> inFunctionNamespace() {
        return Stream.of(new Row());
    }

    @Procedure("bare")
    public Stream<Row> withoutNamespace() {
        return Stream.of(new Row());
    }
}
