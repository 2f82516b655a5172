package io.stallwatch.jcuda;

import io.stallwatch.cuda.CallDefinition;
import io.stallwatch.cuda.CallTable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import net.bytebuddy.jar.asm.ClassReader;
import net.bytebuddy.jar.asm.ClassVisitor;
import net.bytebuddy.jar.asm.ClassWriter;
import net.bytebuddy.jar.asm.Label;
import net.bytebuddy.jar.asm.MethodVisitor;
import net.bytebuddy.jar.asm.Opcodes;
import net.bytebuddy.jar.asm.Type;

/**
 * Inserts hook calls around each invocation of a JCuda native method. Instrumenting these call
 * sites observes the actual result code whether or not exceptions are enabled, records delegating
 * overloads once, and adds no member or stack frame. Uses Byte Buddy's ASM directly, which
 * initializes several times faster than its Advice API.
 */
final class JCudaClassVisitor extends ClassVisitor {
  static final String HOOKS_CLASS_NAME = "io/stallwatch/jcuda/JCudaHooks";

  private static final List<String> HANDLE_TYPES =
      List.of("jcuda/driver/CUfunction", "jcuda/driver/CUevent", "jcuda/runtime/cudaEvent_t");
  private static final List<String> STREAM_TYPES =
      List.of("jcuda/driver/CUstream", "jcuda/runtime/cudaStream_t");

  private final Map<String, CallDefinition> callsByNativeName = new HashMap<>();

  private JCudaClassVisitor(ClassWriter writer) {
    super(Opcodes.ASM9, writer);
    for (CallDefinition call : CallTable.getDefinitions()) {
      if (call.isTimed()) {
        callsByNativeName.put(call.name() + "Native", call);
      }
    }
  }

  static byte[] instrumentClass(byte[] classBytes) {
    ClassReader reader = new ClassReader(classBytes);
    ClassWriter writer = new ClassWriter(reader, 0);
    reader.accept(new JCudaClassVisitor(writer), 0);
    return writer.toByteArray();
  }

  @Override
  public MethodVisitor visitMethod(
      int access, String name, String descriptor, String signature, String[] exceptions) {
    MethodVisitor writer = super.visitMethod(access, name, descriptor, signature, exceptions);
    int suffixIndex = name.indexOf('_');
    CallDefinition call =
        callsByNativeName.get((suffixIndex < 0 ? name : name.substring(0, suffixIndex)) + "Native");
    return call == null || (access & Opcodes.ACC_STATIC) == 0
        ? writer
        : new NativeCallVisitor(writer, call, descriptor);
  }

  private static final class NativeCallVisitor extends MethodVisitor {
    private final CallDefinition call;
    private final Type[] parameterTypes;
    private final List<Label> handlerLabels = new ArrayList<>();

    NativeCallVisitor(MethodVisitor writer, CallDefinition call, String descriptor) {
      super(Opcodes.ASM9, writer);
      this.call = call;
      this.parameterTypes = Type.getArgumentTypes(descriptor);
    }

    @Override
    public void visitMethodInsn(
        int opcode, String owner, String name, String descriptor, boolean isInterface) {
      if (!name.startsWith(call.name()) || !name.endsWith("Native") || !descriptor.endsWith(")I")) {
        super.visitMethodInsn(opcode, owner, name, descriptor, isInterface);
        return;
      }
      Label tryStart = new Label();
      Label tryEnd = new Label();
      Label handler = new Label();
      handlerLabels.add(handler);
      super.visitTryCatchBlock(tryStart, tryEnd, handler, null);
      super.visitIntInsn(Opcodes.SIPUSH, call.id());
      loadParameter(HANDLE_TYPES);
      loadParameter(STREAM_TYPES);
      super.visitMethodInsn(
          Opcodes.INVOKESTATIC,
          HOOKS_CLASS_NAME,
          "enterCall",
          "(ILjava/lang/Object;Ljava/lang/Object;)V",
          false);
      super.visitLabel(tryStart);
      super.visitMethodInsn(opcode, owner, name, descriptor, isInterface);
      super.visitLabel(tryEnd);
      super.visitInsn(Opcodes.DUP);
      emitLeaveCall(Opcodes.ICONST_0);
    }

    private void loadParameter(List<String> types) {
      int localIndex = 0;
      for (Type parameterType : parameterTypes) {
        if (parameterType.getSort() == Type.OBJECT
            && types.contains(parameterType.getInternalName())) {
          super.visitVarInsn(Opcodes.ALOAD, localIndex);
          return;
        }
        localIndex += parameterType.getSize();
      }
      super.visitInsn(Opcodes.ACONST_NULL);
    }

    private void emitLeaveCall(int threwOpcode) {
      super.visitInsn(threwOpcode);
      super.visitMethodInsn(Opcodes.INVOKESTATIC, HOOKS_CLASS_NAME, "leaveCall", "(IZ)V", false);
    }

    @Override
    public void visitMaxs(int maxStack, int maxLocals) {
      for (Label handler : handlerLabels) {
        super.visitLabel(handler);
        super.visitFrame(Opcodes.F_FULL, 0, new Object[0], 1, new Object[] {"java/lang/Throwable"});
        super.visitInsn(Opcodes.ICONST_0);
        emitLeaveCall(Opcodes.ICONST_1);
        super.visitInsn(Opcodes.ATHROW);
      }
      super.visitMaxs(maxStack + 3, maxLocals);
    }
  }
}
