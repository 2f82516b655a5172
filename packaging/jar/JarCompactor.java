import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Collections;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/**
 * Rewrites a shaded jar without local-variable tables and directory entries. Line numbers remain,
 * so stack traces are unchanged. The parent POM runs it as a source-file program.
 *
 * <p>javac's -g option is not used because it has no effect on the classes of dependencies.
 */
final class JarCompactor {
  private JarCompactor() {}

  /** Arguments: JAR. */
  public static void main(String[] arguments) throws IOException {
    Path jar = Path.of(arguments[0]);
    Path temporaryJar = Path.of(jar + ".tmp");
    try (ZipFile input = new ZipFile(jar.toFile());
        ZipOutputStream output =
            new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(temporaryJar)))) {
      output.setLevel(Deflater.BEST_COMPRESSION);
      for (ZipEntry entry : Collections.list(input.entries())) {
        if (!entry.isDirectory()) {
          byte[] content = input.getInputStream(entry).readAllBytes();
          ZipEntry outputEntry = new ZipEntry(entry.getName());
          outputEntry.setTimeLocal(entry.getTimeLocal()); // keeps the build reproducible
          output.putNextEntry(outputEntry);
          output.write(entry.getName().endsWith(".class") ? stripLocalVariables(content) : content);
        }
      }
    }
    Files.move(temporaryJar, jar, StandardCopyOption.REPLACE_EXISTING);
  }

  private static byte[] stripLocalVariables(byte[] classFile) {
    // A writer that is not given the reader builds a new constant pool, without the unused names.
    ClassWriter writer = new ClassWriter(0);
    new ClassReader(classFile).accept(new LocalVariableFilter(writer), 0);
    return writer.toByteArray();
  }

  private static final class LocalVariableFilter extends ClassVisitor {
    LocalVariableFilter(ClassVisitor delegate) {
      super(Opcodes.ASM9, delegate);
    }

    @Override
    public MethodVisitor visitMethod(
        int access, String name, String descriptor, String signature, String[] exceptions) {
      return new MethodVisitor(
          api, super.visitMethod(access, name, descriptor, signature, exceptions)) {
        @Override
        public void visitLocalVariable(
            String name, String descriptor, String signature, Label start, Label end, int index) {}
      };
    }
  }
}
