package oracle;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.kafka.common.TopicPartition;

/** A request, or an object inside one. A missing field is an error; a null one is Java's null. */
record Request(JsonNode json) {
    static Request parse(String line) throws IOException {
        return new Request(Json.MAPPER.readTree(line));
    }

    String text(String name) {
        return json.required(name).textValue();
    }

    int integer(String name) {
        return json.required(name).intValue();
    }

    Long number(String name) {
        return json.required(name).isNull() ? null : json.get(name).longValue();
    }

    byte[] bytes(String name) {
        return text(name) == null ? null : Base64.getDecoder().decode(text(name));
    }

    <T> List<T> list(String name, Function<JsonNode, T> convert) {
        var list = new ArrayList<T>();
        json.required(name).forEach(item -> list.add(convert.apply(item)));
        return list;
    }

    Map<String, String> settings() {
        var settings = new HashMap<String, String>();
        json.required("settings").properties().forEach(e -> settings.put(e.getKey(), e.getValue().textValue()));
        return settings;
    }

    TopicPartition partition() {
        return new TopicPartition(text("topic"), integer("partition"));
    }
}
