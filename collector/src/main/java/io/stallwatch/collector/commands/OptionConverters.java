package io.stallwatch.collector.commands;

import io.stallwatch.config.Options;
import java.net.InetSocketAddress;
import java.net.URI;
import java.time.Duration;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** The picocli type converters for option values. */
final class OptionConverters {
  private OptionConverters() {}

  static final class DurationConverter implements ITypeConverter<Duration> {
    @Override
    public Duration convert(String text) {
      try {
        Duration duration = Duration.ofNanos(Options.parseNanos(text));
        if (duration.isZero()) {
          throw new IllegalArgumentException("the duration must be greater than zero");
        }
        return duration;
      } catch (IllegalArgumentException e) {
        throw new TypeConversionException(e.getMessage());
      }
    }
  }

  /** Parses HOST:PORT. HOST defaults to the loopback address. */
  static final class AddressConverter implements ITypeConverter<InetSocketAddress> {
    @Override
    public InetSocketAddress convert(String text) {
      int colonIndex = text.lastIndexOf(':');
      String portText = text.substring(colonIndex + 1);
      if (!portText.matches("\\d{1,5}") || Integer.parseInt(portText) > 65_535) {
        throw new TypeConversionException("expected HOST:PORT, such as 127.0.0.1:9877");
      }
      InetSocketAddress address =
          new InetSocketAddress(
              colonIndex <= 0 ? "127.0.0.1" : text.substring(0, colonIndex),
              Integer.parseInt(portText));
      if (address.isUnresolved()) {
        throw new TypeConversionException("no such host: " + address.getHostString());
      }
      return address;
    }
  }

  static final class UrlConverter implements ITypeConverter<URI> {
    @Override
    public URI convert(String text) {
      if (!text.matches("https?://[\\w.:\\[\\]-]+(/[\\w./~%-]*)?")) {
        throw new TypeConversionException("expected a URL such as http://gateway:9091");
      }
      return URI.create(text.replaceAll("/+$", ""));
    }
  }
}
