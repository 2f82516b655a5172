/*
 * The native methods of NativeCore.java, and the core's calls into the JVM. Java threads and the exit thread; not
 * signal-safe.
 */
#include <dlfcn.h>
#include <jvmti.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "hook/driver.h"
#include "hook/elf_symbols.h"
#include "jvm/natives.h"
#include "preload/preload.h"
#include "probe/thread_context.h"
#include "process/exit_hooks.h"
#include "record/record.h"
#include "startup/startup.h"
#include "util/stderr_logger.h"
#include "watchdog/reporter_client.h"

static JavaVM *vm;
static jclass reporter_class;
static jobject thread_group;
static jmethodID serve_method;
static pthread_t main_thread;

static int serve_requests(int requests) {
  JNIEnv *env;
  JavaVMAttachArgs arguments = {JNI_VERSION_1_8, "stallwatch", thread_group};
  if ((*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&env, &arguments)) return -1;
  int response = (*env)->CallStaticIntMethod(env, reporter_class, serve_method, requests);
  if ((*env)->ExceptionCheck(env)) (*env)->ExceptionClear(env), response = -1;
  return response;
}

static void detach_thread(void) { (*vm)->DetachCurrentThread(vm); }

/* GetEnv only reads a thread-local variable, so it is safe while the job has an array pinned. */
static uint64_t get_jni_env(void) {
  void *env;
  return (*vm)->GetEnv(vm, &env, JNI_VERSION_1_8) ? 0 : (uint64_t)env;
}

static bool is_main_thread(void) { return pthread_equal(pthread_self(), main_thread); }

/* The driver's callback thread already has a slot when a callback attaches it to the JVM. */
static void JNICALL handle_thread_start(jvmtiEnv *jvmti, JNIEnv *env, jthread thread) {
  (void)jvmti, (void)thread;
  if (sw_thread_context) STORE_RELAXED(sw_thread_context->slot->jni_env, (uint64_t)env);
}

static void JNICALL handle_thread_end(jvmtiEnv *jvmti, JNIEnv *env, jthread thread) {
  (void)env;
  handle_thread_start(jvmti, NULL, thread);
}

static void enable_thread_events(void) {
  jvmtiEnv *jvmti;
  jvmtiEventCallbacks callbacks = {.ThreadStart = handle_thread_start, .ThreadEnd = handle_thread_end};
  if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) ||
      (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks))
    return;
  (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_THREAD_START, NULL);
  (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_THREAD_END, NULL);
}

/*
 * The JVM calls dlsym on every library that it loads, before any of the library's native methods can run. The rescan
 * here detects a library that has loaded another copy of the driver.
 */
static void *intercept_dlsym(void *library, const char *symbol) {
  sw_rescan_drivers();
  return dlsym(library, symbol);
}

static bool is_jvm(const struct sw_elf_object *object) { return !strcmp(sw_get_soname(object), "libjvm.so"); }

static bool hook_dlsym(const struct sw_elf_object *object, void *handle) {
  (void)handle;
  sw_redirect_imports(object, sw_replace_dlsym, intercept_dlsym);
  return false;
}

static jint(JNICALL *destroy_jvm)(JavaVM *);

static jint JNICALL intercept_destroy_jvm(JavaVM *jvm) {
  jint result = destroy_jvm(jvm);
  if (result == JNI_OK) sw_handle_jvm_destruction();
  return result;
}

/* A program that embeds the JVM may continue after DestroyJavaVM, so that shutdown must not be treated as an exit. */
static void hook_destroy_jvm(void) {
  static struct JNIInvokeInterface_ functions;
  functions = **vm;
  destroy_jvm = functions.DestroyJavaVM;
  functions.DestroyJavaVM = intercept_destroy_jvm;
  *vm = &functions;
}

static void handle_fatal_error(void) {
  sw_register_first_exit_handler();
  sw_install_interposers();
}

NATIVE(void, configureCore, jobject settings, jclass handler_class, jobject reporter_thread_group) {
  static const struct sw_jvm_callbacks jvm_callbacks = {serve_requests, detach_thread, get_jni_env, is_main_thread};
  if (!vm) {
    if ((*env)->GetJavaVM(env, &vm) ||
        !(serve_method = (*env)->GetStaticMethodID(env, handler_class, "serveRequests", "(I)I")))
      return;
    reporter_class = (*env)->NewGlobalRef(env, handler_class);
    thread_group = (*env)->NewGlobalRef(env, reporter_thread_group);
    main_thread = pthread_self();
    enable_thread_events();
    hook_destroy_jvm();
    if (!sw_record) sw_reporter_set_jvm(&jvm_callbacks);
  }
  sw_configure_core((*env)->GetDirectBufferAddress(env, settings));
  sw_finish_driver_startup();
  sw_probe_callbacks.handle_fatal_error = handle_fatal_error;
  if (sw_settings.driver_probe) sw_visit_loaded_objects(is_jvm, hook_dlsym);
}

NATIVE(jobject, getRecordBuffer) {
  return sw_record ? (*env)->NewDirectByteBuffer(env, sw_record, sizeof *sw_record) : NULL;
}
NATIVE(jint, getUserId) { return (jint)geteuid(); }
NATIVE(jlong, getJniEnv) { return (jlong)env; }
NATIVE(void, notifyExitStarted) { sw_handle_jvm_shutdown(); }

NATIVE(void, printLines, jbyteArray lines) {
  jbyte *bytes = (*env)->GetByteArrayElements(env, lines, NULL);
  if (!bytes) return;
  sw_log_bytes((char *)bytes, (size_t)(*env)->GetArrayLength(env, lines));
  (*env)->ReleaseByteArrayElements(env, lines, bytes, JNI_ABORT);
}
