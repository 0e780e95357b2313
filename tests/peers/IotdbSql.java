import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.iotdb.session.TableSessionBuilder;

/** Runs each line of its input as a statement, since IoTDB's own shell is not published as a jar. */
public class IotdbSql {
    public static void main(String[] nodes) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var session = new TableSessionBuilder().nodeUrls(List.of(nodes)).build()) {
            for (var line : input.lines().toList()) {
                session.executeNonQueryStatement(line);
            }
        }
    }
}
