package io.stallwatch.collector.page;

import io.stallwatch.text.Text;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** An HTML fragment. Text can be inserted only as a template value, which is escaped. */
final class Html {
  static final Html EMPTY = new Html("");

  private final String markup;

  private Html(String markup) {
    this.markup = markup;
  }

  /**
   * Replaces each "{}" in {@code template} with the next of {@code values}. An Html value is
   * inserted unchanged, and any other value is escaped.
   */
  static Html fromTemplate(String template, Object... values) {
    StringBuilder markup = new StringBuilder();
    int startIndex = 0;
    for (Object value : values) {
      int placeholderIndex = template.indexOf("{}", startIndex);
      markup.append(template, startIndex, placeholderIndex);
      markup.append(value instanceof Html html ? html.markup : escapeText(value.toString()));
      startIndex = placeholderIndex + 2;
    }
    return new Html(markup.append(template, startIndex, template.length()).toString());
  }

  static Html concatFragments(Stream<Html> fragments) {
    return new Html(fragments.map(fragment -> fragment.markup).collect(Collectors.joining()));
  }

  private static String escapeText(String text) {
    return Text.escapeControlCharacters(text)
        .replace("&", "&amp;")
        .replace("<", "&lt;")
        .replace(">", "&gt;")
        .replace("\"", "&quot;");
  }

  @Override
  public String toString() {
    return markup;
  }
}
