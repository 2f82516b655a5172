package io.stallwatch.format;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.MalformedJsonException;
import io.stallwatch.record.JsonName;
import io.stallwatch.report.Report;
import java.io.EOFException;
import java.io.IOException;
import java.io.Reader;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.time.DateTimeException;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads and writes records as JSON. {@link JsonName} names each member; absent values are null. */
public final class Json {
  private static final Gson GSON =
      new GsonBuilder()
          .setFieldNamingStrategy(Json::getMemberName)
          .serializeNulls()
          .disableHtmlEscaping()
          .setPrettyPrinting()
          .create();

  private static final int ABRIDGED_THREAD_COUNT = 4;

  private record Member(String name, Method accessor, boolean isOptional) {}

  private static final ClassValue<List<Member>> MEMBERS =
      new ClassValue<>() {
        @Override
        protected List<Member> computeValue(Class<?> type) {
          return Arrays.stream(type.getRecordComponents())
              .map(
                  component ->
                      new Member(
                          getMemberName(component),
                          component.getAccessor(),
                          component.getAnnotatedType().getAnnotations().length > 0 /* Nullable */))
              .toList();
        }
      };

  private Json() {}

  private static String getMemberName(AnnotatedElement component) {
    JsonName name = component.getAnnotation(JsonName.class);
    if (name == null) {
      throw new IllegalArgumentException(component + " is serialized but has no @JsonName");
    }
    return name.value();
  }

  public static String toJson(Object value) {
    return GSON.toJson(value) + "\n";
  }

  /** Reads a report of this or an earlier version, and ignores unknown members. */
  public static Report readReport(Reader reader) throws IOException {
    return parseAndValidateReport(() -> JsonParser.parseReader(reader));
  }

  /**
   * Reads a report up to its first ABRIDGED_THREAD_COUNT threads, which are the most relevant. The
   * other stacks are most of a report's size, and a job report reads thousands of reports.
   */
  public static Report readAbridgedReport(Reader reader) throws IOException {
    return parseAndValidateReport(() -> parseAbridgedReport(new JsonReader(reader)));
  }

  private static JsonElement parseAbridgedReport(JsonReader reader) throws IOException {
    JsonObject report = new JsonObject();
    for (reader.beginObject(); reader.hasNext(); ) {
      String name = reader.nextName();
      // If a tool has sorted the members, "version" is last and the whole document must be read.
      if (name.equals("threads") && report.has("version") && report.has("incidents")) {
        JsonArray threads = new JsonArray();
        for (reader.beginArray(); threads.size() < ABRIDGED_THREAD_COUNT && reader.hasNext(); ) {
          threads.add(JsonParser.parseReader(reader));
        }
        report.add(name, threads);
        report.add("missing", new JsonArray());
        break;
      }
      report.add(name, JsonParser.parseReader(reader));
    }
    return report;
  }

  private interface JsonSupplier {
    JsonElement parseJson() throws IOException;
  }

  private static Report parseAndValidateReport(JsonSupplier parser) throws IOException {
    try {
      JsonElement json = parser.parseJson();
      JsonElement version = json.isJsonObject() ? json.getAsJsonObject().get("version") : null;
      if (version != null && version.getAsInt() > Report.VERSION) {
        throw new IOException("its format is version " + version + "; use a newer Stallwatch");
      }
      Report report = GSON.fromJson(json, Report.class);
      requireMembers(report, "the report");
      Instant.parse(report.time());
      return report;
    } catch (JsonParseException
        | MalformedJsonException
        | EOFException
        | IllegalStateException
        | UnsupportedOperationException
        | NumberFormatException
        | DateTimeException e) {
      String reason =
          String.valueOf(e.getMessage())
              .lines()
              .findFirst()
              .orElse("")
              .replaceAll("^[\\w.]+Exception: |Use JsonReader.* to accept ", "");
      throw new IOException("it is not a Stallwatch report: " + reason, e);
    }
  }

  /**
   * Throws if a required member of {@code value} is null. Gson sets absent members to null
   * regardless of nullability.
   */
  private static void requireMembers(@Nullable Object value, String name) {
    if (value == null) {
      throw new JsonParseException(name + " is missing");
    }
    if (value instanceof List<?> list) {
      list.forEach(item -> requireMembers(item, "an item of " + name));
    }
    for (Member member :
        value instanceof Record ? MEMBERS.get(value.getClass()) : List.<Member>of()) {
      try {
        Object memberValue = member.accessor().invoke(value);
        if (memberValue != null || !member.isOptional()) {
          requireMembers(memberValue, member.name());
        }
      } catch (ReflectiveOperationException e) {
        throw new LinkageError(e.getMessage(), e);
      }
    }
  }
}
