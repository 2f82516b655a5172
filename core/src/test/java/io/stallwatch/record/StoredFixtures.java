package io.stallwatch.record;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.zip.GZIPInputStream;

/**
 * Loads the stored record and report of each record version. They come from a stalled solver job on
 * the simulated driver, rank 2 of Slurm job 4711, terminated by kill-after. The files must not be
 * modified.
 */
public final class StoredFixtures {
  private StoredFixtures() {}

  public static byte[] readBytes(String fileName) {
    return readBytes(1, fileName);
  }

  public static byte[] readBytes(int version, String fileName) {
    try (InputStream input =
        new GZIPInputStream(
            StoredFixtures.class.getResourceAsStream(
                "/version-" + version + "/" + fileName + ".gz"))) {
      return input.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public static Snapshot readSnapshot() throws IOException {
    return SnapshotReader.readSnapshot(
        RecordSource.createFrom(ByteBuffer.wrap(readBytes("stall.rec"))));
  }
}
