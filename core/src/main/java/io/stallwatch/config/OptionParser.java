package io.stallwatch.config;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.stallwatch.text.FileNames;
import io.stallwatch.text.Text;
import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.TreeSet;

/** Parses each source of options into a map from canonical names to validated values. */
public final class OptionParser {
  /** The prefix of the environment variables that set options. */
  public static final String VARIABLE_PREFIX = "STALLWATCH_";

  private static final int MAX_FILE_BYTES = 64 * 1024;
  private static final int MAX_PATH_BYTES = 900;

  private final Map<String, String> environment;

  OptionParser(Map<String, String> environment) {
    this.environment = environment;
  }

  /** Splits the text after {@code -javaagent:stallwatch-agent.jar=}. */
  public static Map<String, String> splitAgentArguments(String arguments) throws OptionException {
    Map<String, String> rawValues = new LinkedHashMap<>();
    for (String pair : arguments.split(",", -1)) {
      int separatorIndex = pair.indexOf('=');
      if (separatorIndex >= 0) {
        String name = pair.substring(0, separatorIndex).strip();
        rawValues.remove(name);
        rawValues.put(name, pair.substring(separatorIndex + 1));
      } else if (!pair.isBlank()) {
        throw new OptionException(
            quoteText(pair)
                + " has no value; use "
                + OptionNames.findClosestName(pair.strip())
                + "=VALUE");
      }
    }
    return rawValues;
  }

  /** Returns true if the option {@code name} is true or false, so that its flag needs no value. */
  public static boolean isBooleanOption(String name) {
    Option option = OptionNames.findOption(name);
    return option != null && option.getChoices().contains("true");
  }

  /** Returns the name of the environment variable that sets the option {@code name}. */
  public static String getVariableName(String name) {
    return VARIABLE_PREFIX + name.toUpperCase(Locale.ROOT).replace('-', '_').replace('.', '_');
  }

  Map<String, String> parseArguments(Map<String, String> rawValues, String sourceSuffix)
      throws OptionException {
    Map<String, String> values = new LinkedHashMap<>();
    for (Map.Entry<String, String> entry : rawValues.entrySet()) {
      String name = OptionNames.findCanonicalName(entry.getKey());
      if (name == null) {
        throw new OptionException(
            "unknown option "
                + quoteText(entry.getKey())
                + sourceSuffix
                + "; did you mean "
                + OptionNames.findClosestName(entry.getKey())
                + "?");
      }
      values.put(name, validateValue(name, entry.getValue(), name, sourceSuffix));
    }
    return values;
  }

  Map<String, String> parseEnvironment() throws OptionException {
    Map<String, String> values = new LinkedHashMap<>();
    for (Map.Entry<String, String> entry : environment.entrySet()) {
      if (!entry.getKey().startsWith(VARIABLE_PREFIX) || entry.getValue().isBlank()) {
        continue;
      }
      String rawName = entry.getKey().substring(VARIABLE_PREFIX.length());
      String name = OptionNames.findCanonicalName(rawName);
      if (name != null) {
        String value = FileNames.decodeVariable(entry.getKey(), entry.getValue());
        values.put(name, validateValue(name, value, entry.getKey(), ""));
      } else if (OptionNames.isLikelyTypo(rawName)) {
        throw new OptionException(
            "unknown variable "
                + entry.getKey()
                + "; did you mean "
                + getVariableName(OptionNames.findClosestName(rawName))
                + "?");
      }
    }
    return values;
  }

  Map<String, String> parseConfigFile(String path) throws OptionException {
    Properties properties = new Properties();
    try (InputStream input = Files.newInputStream(FileNames.toPath(path))) {
      byte[] bytes = input.readNBytes(MAX_FILE_BYTES + 1);
      if (bytes.length > MAX_FILE_BYTES) {
        throw new OptionException("config file " + path + " is larger than 64 KiB");
      }
      String text = UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
      properties.load(new StringReader(text.replace("\uFEFF", "").replace('\u00A0', ' ')));
    } catch (CharacterCodingException e) {
      throw new OptionException("config file " + path + " is not valid UTF-8; convert it to UTF-8");
    } catch (IOException | IllegalArgumentException e) {
      String reason =
          e instanceof NoSuchFileException
              ? "No such file or directory"
              : e instanceof AccessDeniedException ? "Permission denied" : e.getMessage();
      throw new OptionException("cannot read config file: " + path + " (" + reason + ")");
    }
    Map<String, String> rawValues = new LinkedHashMap<>();
    for (String name : new TreeSet<>(properties.stringPropertyNames())) {
      String rawValue = properties.getProperty(name);
      try {
        rawValues.put(name, ConfigValueParser.parseValue(rawValue, environment));
      } catch (IllegalArgumentException e) {
        throw createInvalidValueException(name, rawValue, " in " + path, e);
      }
    }
    Map<String, String> values = parseArguments(rawValues, " in " + path);
    if (values.containsKey(Option.CONFIG.getKey())) {
      throw new OptionException(
          "config file " + path + " sets config; nested config files are not supported");
    }
    return values;
  }

  private String validateValue(
      String name, String rawValue, String displayName, String sourceSuffix)
      throws OptionException {
    Option namedOption = OptionNames.findOption(name);
    Option option = namedOption == null ? Option.TIMEOUT : namedOption;
    String value = rawValue.strip();
    try {
      if (value.isEmpty()) {
        throw new IllegalArgumentException("the value is missing");
      }
      return switch (option.getType()) {
        case TIMEOUT, DELAY -> validateDuration(option, value);
        case CHOICE -> validateChoice(option, value.toLowerCase(Locale.ROOT));
        case PATH -> validatePath(expandHomeDirectory(value));
        case PROGRAM -> validatePath(resolveProgram(expandHomeDirectory(value)));
      };
    } catch (IllegalArgumentException e) {
      throw createInvalidValueException(displayName, value, sourceSuffix, e);
    }
  }

  private static OptionException createInvalidValueException(
      String name, String value, String sourceSuffix, Exception reason) {
    return new OptionException(
        name + "=" + Text.truncateText(value, 100) + sourceSuffix + ": " + reason.getMessage());
  }

  private static String validateDuration(Option option, String value) {
    if (!value.equalsIgnoreCase(option.getDefaultValue()) /* a keyword default, such as "auto" */
        && DurationParser.parseNanos(value) == 0
        && option.getType() == Option.ValueType.TIMEOUT) {
      throw new IllegalArgumentException(
          "a timeout must be greater than zero; use off to disable it");
    }
    return value.toLowerCase(Locale.ROOT);
  }

  private static String validateChoice(Option option, String value) {
    if (!option.getChoices().contains(value)) {
      throw new IllegalArgumentException("expected " + String.join(" or ", option.getChoices()));
    }
    return value;
  }

  /**
   * Expands a leading tilde in {@code value}, which shells do not expand in {@code
   * --report-dir=~/reports}.
   */
  private String expandHomeDirectory(String value) {
    if (!value.startsWith("~")) {
      return value;
    }
    if (!value.equals("~") && !value.startsWith("~/")) {
      throw new IllegalArgumentException(
          "only ~/ is expanded to a home directory; use an absolute path");
    }
    return ConfigValueParser.requireVariable("HOME", environment) + value.substring(1);
  }

  private static String validatePath(String value) {
    if (FileNames.hasDecodingErrors(value)) {
      throw new IllegalArgumentException(
          "the name is not UTF-8, or the locale cannot decode it; rename it, or set LC_ALL=C.UTF-8");
    }
    for (int i = 0; i < value.length(); i++) {
      if (Character.isISOControl(value.charAt(i))) {
        throw new IllegalArgumentException("the name contains a control character");
      }
    }
    String path = FileNames.toAbsoluteName(value);
    if (path.getBytes(UTF_8).length > MAX_PATH_BYTES) {
      throw new IllegalArgumentException("the path is longer than " + MAX_PATH_BYTES + " bytes");
    }
    return path;
  }

  private String resolveProgram(String value) {
    String searchPath = value.contains("/") ? "" : environment.getOrDefault("PATH", "");
    for (String directory : searchPath.split(":", -1)) {
      String name = directory.isEmpty() ? value : directory + "/" + value;
      Path file = FileNames.toPath(name);
      if (Files.isRegularFile(file) && Files.isExecutable(file)) {
        return name;
      }
    }
    throw new IllegalArgumentException(
        "no such executable file (the value is a path: no shell is used, and it cannot include arguments)");
  }

  private static String quoteText(String text) {
    return "\"" + Text.truncateText(text, 100) + "\"";
  }
}
