/*
 * The native part of the JCuda probe: the operations that the Java hooks cannot perform in shared memory. Runs on job
 * threads through JNI, so unlike the driver probe it may call Java. Not signal-safe.
 */
#include <jni.h>

#include "probe/errors.h"
#include "probe/kernels.h"
#include "probe/probe.h"
#include "probe/threads.h"

_Static_assert(sizeof(struct sw_thread_context) == 128 && offsetof(struct sw_thread_context, enclosing_call) == 8 &&
                   offsetof(struct sw_thread_context, enclosing_call_state) == 10,
               "see JCudaHooks.java");

static jclass callback_class;
static jmethodID name_thread_method, launch_site_method;

/* Calls that this probe times because the driver probe does not intercept them, by thread index. */
static struct {
  struct sw_binding binding;
  struct sw_call_context call_context;
} timed_calls[SW_MAX_THREADS];

static sw_word get_native_handle(JNIEnv *env, jobject object) {
  static jfieldID pointer_field; /* the field offset is the same in every class loader */
  if (!object) return 0;
  if (!LOAD_RELAXED(pointer_field))
    STORE_RELAXED(pointer_field, (*env)->GetFieldID(env, (*env)->GetObjectClass(env, object), "nativePointer", "J"));
  if (LOAD_RELAXED(pointer_field)) return (sw_word)(*env)->GetLongField(env, object, pointer_field);
  (*env)->ExceptionClear(env);
  return 0;
}

static jint call_java(JNIEnv *env, jmethodID method, jint argument) {
  jint result = (*env)->CallStaticIntMethod(env, callback_class, method, argument);
  if (!(*env)->ExceptionCheck(env)) return result;
  (*env)->ExceptionClear(env); /* a heap or stack overflow here must not propagate to the job */
  return 0;
}

static void start_timing(JNIEnv *env, struct sw_thread_context *thread_context, jobject operand, jobject stream) {
  const struct sw_call *call = &sw_settings.calls[thread_context->enclosing_call];
  struct sw_binding *binding = &timed_calls[thread_context->index].binding;
  struct sw_call_context *call_context = &timed_calls[thread_context->index].call_context;
  *binding = (struct sw_binding){.driver = sw_get_loaded_driver(),
                                 .call = thread_context->enclosing_call,
                                 .effect = call->effect,
                                 .group = call->group};
  *call_context = (struct sw_call_context){.binding = binding,
                                           .effect = call->effect,
                                           .stream = get_native_handle(env, stream),
                                           .operand = get_native_handle(env, operand)};
  sw_invalidate_current_context(thread_context); /* this probe is not notified of context switches */
  sw_enter_call(thread_context, call_context);
}

/*
 * Returns the byte offset of the thread's context in sw_thread_contexts, plus 1 if the Java thread has changed; or -1
 * if the call is not recorded.
 */
static jint JNICALL open_call(JNIEnv *env, jclass hooks, jint call, jlong thread, jboolean is_virtual, jobject operand,
                              jobject stream) {
  (void)hooks;
  bool is_driver_wrapped = sw_driver_is_wrapped();
  if (!sw_thread_context && is_driver_wrapped && sw_is_thread_table_full())
    return -1; /* the driver probe counts the call */
  struct sw_thread_context *thread_context = sw_get_thread_context();
  if (!thread_context || thread_context->slot->sequence & 1) return -1;
  bool is_new = thread_context->slot->java_id != thread;
  STORE_RELAXED(thread_context->slot->java_id, thread);
  /* Each call may come from a new virtual thread, so the reporter names only the threads that wait for long. */
  if (is_new && is_virtual) sw_copy_string(thread_context->slot->name, sizeof thread_context->slot->name, "(virtual)");
  /* A virtual thread may run on another carrier thread at its next call. */
  STORE_RELAXED(thread_context->direct_access_thread_id, is_driver_wrapped && !is_virtual ? thread : 0);
  thread_context->enclosing_call = (uint16_t)call;
  thread_context->enclosing_call_state = SW_ENCLOSING_CALL_UNOBSERVED;
  thread_context->is_enclosing_call_timed = !is_driver_wrapped;
  if (!is_driver_wrapped) start_timing(env, thread_context, operand, stream);
  return (jint)((char *)thread_context - (char *)sw_thread_contexts) + is_new;
}

static void JNICALL rename_thread(JNIEnv *env, jclass hooks) {
  (void)hooks;
  call_java(env, name_thread_method, sw_thread_context->index);
}

static void sample_site(JNIEnv *env, struct sw_thread_context *thread_context) {
  struct sw_op *op = thread_context->launch;
  uint16_t site = (uint16_t)call_java(env, launch_site_method, thread_context->index);
  if (!site) return;
  bool is_single_launch = sw_get_repeat_count(LOAD_RELAXED(op->sequence_number)) == 1;
  STORE_RELAXED(op->is_site_exact, is_single_launch || LOAD_RELAXED(op->site) == site);
  STORE_RELAXED(op->site, site);
  if (thread_context->kernel_handle && LOAD_RELAXED(op->operand) == thread_context->kernel_name)
    STORE_RELAXED(sw_kernels[thread_context->kernel].site, thread_context->kernel_site = site);
}

static void JNICALL close_call(JNIEnv *env, jclass hooks, jint result, jboolean threw) {
  (void)hooks;
  struct sw_thread_context *thread_context = sw_thread_context;
  if (!thread_context || thread_context->enclosing_call == SW_NONE) return;
  struct sw_thread *slot = thread_context->slot;
  if (thread_context->is_enclosing_call_timed) {
    thread_context->is_enclosing_call_timed = false;
    sw_leave_call(thread_context, &timed_calls[thread_context->index].call_context, threw ? SW_NO_RESULT : result);
  } else if (thread_context->enclosing_call_state == SW_ENCLOSING_CALL_UNOBSERVED) {
    STORE_RELAXED(slot->call_counts[thread_context->enclosing_call],
                  slot->call_counts[thread_context->enclosing_call] + 1);
    if (!sw_driver_is_wrapped()) STORE_RELAXED(thread_context->direct_access_thread_id, 0);
    struct sw_call_record call_record = {.started_at = sw_get_coarse_time_ns(),
                                         .call = thread_context->enclosing_call,
                                         .enclosing_call = SW_NONE,
                                         .stream = SW_NONE,
                                         .context = thread_context->context};
    if (result && result != SW_NOT_READY) sw_record_call_failure(thread_context, &call_record, result, NULL, NULL);
  }
  thread_context->enclosing_call = SW_NONE;
  if (result) sw_flush_context_warning(thread_context);
  if (thread_context->enclosing_call_state == SW_ENCLOSING_CALL_NEEDS_SITE) sample_site(env, thread_context);
}

static jobject JNICALL get_thread_context_buffer(JNIEnv *env, jclass hooks) {
  (void)hooks;
  return (*env)->NewDirectByteBuffer(env, sw_thread_contexts, sizeof sw_thread_contexts);
}

/*
 * Defines the hook class in JCuda's class loader, unless that is the agent's loader, and registers its native methods.
 */
EXPORT void JNICALL Java_io_stallwatch_jni_NativeCore_bindHooks(JNIEnv *env, jclass core, jclass callbacks,
                                                                jclass hooks, jobject loader, jbyteArray code) {
  (void)core;
  if (!callback_class) {
    if (!(name_thread_method = (*env)->GetStaticMethodID(env, callbacks, "recordThreadName", "(I)I"))) return;
    if (!(launch_site_method = (*env)->GetStaticMethodID(env, callbacks, "registerCallSite", "(I)I"))) return;
    callback_class = (*env)->NewGlobalRef(env, callbacks);
  }
  jbyte *bytes = code ? (*env)->GetByteArrayElements(env, code, NULL) : NULL;
  if (code) hooks = bytes ? (*env)->DefineClass(env, NULL, loader, bytes, (*env)->GetArrayLength(env, code)) : NULL;
  if (bytes) (*env)->ReleaseByteArrayElements(env, code, bytes, JNI_ABORT);
  JNINativeMethod methods[] = {{"beginCall", "(IJZLjava/lang/Object;Ljava/lang/Object;)I", open_call},
                               {"updateThreadName", "()V", rename_thread},
                               {"endCall", "(IZ)V", close_call},
                               {"getThreadContexts", "()Ljava/nio/ByteBuffer;", get_thread_context_buffer}};
  if (hooks) (*env)->RegisterNatives(env, hooks, methods, ARRAY_LENGTH(methods));
}
