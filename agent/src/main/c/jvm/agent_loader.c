/*
 * Loads the agent into a JVM under `stallwatch run`, after that JVM has started. A command-line flag would prevent
 * some JVMs from starting, and JAVA_TOOL_OPTIONS is echoed on stderr. A JVM that cannot load the agent is monitored as
 * a native program. Runs on the JVM's threads; not signal-safe.
 */
#include <dlfcn.h>
#include <errno.h>
#include <jvmti.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hook/elf_symbols.h"
#include "jvm/class_transformer.h"
#include "jvm/natives.h"
#include "preload/preload.h"
#include "watchdog/reporter_client.h"

enum { MIN_JAVA_VERSION = 17 };

static char *agent_jar;
static __typeof__(JNI_CreateJavaVM) *create_jvm;

static bool has_exception(JNIEnv *env) { return (*env)->ExceptionCheck(env); }

/*
 * The following functions do nothing while an exception is pending, so a sequence of calls needs only one check.
 * invoke_method calls a constructor if `name` is "<init>", and a static method if `object` is NULL.
 */
static jobject invoke_method(JNIEnv *env, const char *type_name, jobject object, const char *name,
                             const char *signature, ...) {
  jclass type = has_exception(env) ? NULL : (*env)->FindClass(env, type_name);
  bool is_constructor = *name == '<';
  jmethodID method =
      !type ? NULL
            : (is_constructor || object ? (*env)->GetMethodID : (*env)->GetStaticMethodID)(env, type, name, signature);
  if (!method) return NULL;
  va_list arguments;
  va_start(arguments, signature);
  jobject result = is_constructor ? (*env)->NewObjectV(env, type, method, arguments)
                   : object       ? (*env)->CallObjectMethodV(env, object, method, arguments)
                                  : (*env)->CallStaticObjectMethodV(env, type, method, arguments);
  va_end(arguments);
  return has_exception(env) ? NULL : result;
}

static jstring create_string(JNIEnv *env, const char *text) {
  return has_exception(env) ? NULL : (*env)->NewStringUTF(env, text);
}

/*
 * Creates a separate class loader, because the job's class path is validated against class archives and is visible to
 * the job.
 */
static jobject create_class_loader(JNIEnv *env) {
  jobject file =
      invoke_method(env, "java/io/File", NULL, "<init>", "(Ljava/lang/String;)V", create_string(env, agent_jar));
  jobject uri = invoke_method(env, "java/io/File", file, "toURI", "()Ljava/net/URI;");
  jobject url = invoke_method(env, "java/net/URI", uri, "toURL", "()Ljava/net/URL;");
  jobject urls = url ? (*env)->NewObjectArray(env, 1, (*env)->GetObjectClass(env, url), url) : NULL;
  jobject parent =
      invoke_method(env, "java/lang/ClassLoader", NULL, "getPlatformClassLoader", "()Ljava/lang/ClassLoader;");
  return invoke_method(env, "java/net/URLClassLoader", NULL, "<init>", "([Ljava/net/URL;Ljava/lang/ClassLoader;)V",
                       urls, parent);
}

static jclass load_class(JNIEnv *env, jobject loader, const char *name) {
  return invoke_method(env, "java/lang/Class", NULL, "forName",
                       "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;", create_string(env, name),
                       JNI_TRUE, loader);
}

/*
 * Registers the native methods of the class `simple_name` without System.load, for which Java 24 and later print a
 * warning.
 */
static bool bind_natives(JNIEnv *env, jvmtiEnv *jvmti, jobject loader, const char *simple_name) {
  struct sw_string_buffer class_name = {0};
  sw_append_format(&class_name, "io.stallwatch.jni.%s", simple_name);
  jclass type = load_class(env, loader, class_name.bytes);
  jint count;
  jmethodID *methods;
  if (!type || (*jvmti)->GetClassMethods(jvmti, type, &count, &methods)) return false;
  for (jint i = 0; i < count && !has_exception(env); i++) {
    JNINativeMethod method;
    struct sw_string_buffer symbol = {0};
    if ((*jvmti)->GetMethodName(jvmti, methods[i], &method.name, &method.signature, NULL)) continue;
    sw_append_format(&symbol, "Java_io_stallwatch_jni_%s_%s", simple_name, method.name);
    if ((method.fnPtr = dlsym(RTLD_DEFAULT, symbol.bytes))) (*env)->RegisterNatives(env, type, &method, 1);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)method.name);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)method.signature);
  }
  (*jvmti)->Deallocate(jvmti, (unsigned char *)methods);
  dlerror();
  return !has_exception(env);
}

/*
 * Returns true if the JVM dumps a class archive. It would store the agent's classes in the job's archive, or print a
 * warning.
 */
static bool is_dumping_class_archive(JNIEnv *env) {
  static const char *const method_names[] = {"isDumpingArchive", "isDumpingClassList"};
  jclass cds_class = (*env)->FindClass(env, "jdk/internal/misc/CDS");
  bool is_dumping = false;
  for (size_t i = 0; cds_class && i < ARRAY_LENGTH(method_names); i++) {
    jmethodID method = (*env)->GetStaticMethodID(env, cds_class, method_names[i], "()Z");
    is_dumping |= method && (*env)->CallStaticBooleanMethod(env, cds_class, method);
    (*env)->ExceptionClear(env);
  }
  (*env)->ExceptionClear(env);
  return is_dumping;
}

static void start_agent(JNIEnv *env, jvmtiEnv *jvmti) {
  jobject loader = create_class_loader(env);
  if (!bind_natives(env, jvmti, loader, "NativeCore") || !bind_natives(env, jvmti, loader, "ClassRetransformer"))
    return;
  jclass type = load_class(env, loader, "io.stallwatch.agent.Agent");
  jmethodID start = type ? (*env)->GetStaticMethodID(env, type, "startUnderRun", "()Z") : NULL;
  if (!start || !(*env)->CallStaticBooleanMethod(env, type, start) || has_exception(env)) return;
  sw_transform_new_classes(env, jvmti, type);
}

static void load_agent_if_supported(JavaVM *vm, JNIEnv *env) {
  jint version;
  jvmtiEnv *jvmti;
  if (access(agent_jar, R_OK) || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) ||
      (*jvmti)->GetVersionNumber(jvmti, &version) ||
      (version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR < MIN_JAVA_VERSION)
    return;
  if (!(*env)->PushLocalFrame(env, 64)) {
    if (!is_dumping_class_archive(env)) start_agent(env, jvmti);
    (*env)->PopLocalFrame(env, NULL);
  }
  (*env)->ExceptionClear(env);
}

static jint JNICALL create_jvm_with_agent(JavaVM **vm, void **created_env, void *arguments) {
  jint result = create_jvm(vm, created_env, arguments);
  if (result || sw_reporter_has_jvm() /* loaded by -javaagent */) return result;
  load_agent_if_supported(*vm, *created_env);
  if (!sw_reporter_has_jvm()) sw_handle_agent_load_failure();
  return result;
}

static void *intercept_dlsym(void *library, const char *symbol) {
  void *address = dlsym(library, symbol);
  if (!address || strcmp(symbol, "JNI_CreateJavaVM")) return address;
  create_jvm = address;
  return create_jvm_with_agent;
}

/* libjli.so implements java, javac and the other JDK launchers. It resolves JNI_CreateJavaVM with dlsym. */
static bool is_launcher(const struct sw_elf_object *object) { return !strcmp(sw_get_soname(object), "libjli.so"); }

static bool hook_launcher(const struct sw_elf_object *object, void *handle) {
  (void)handle;
  sw_redirect_imports(object, sw_replace_dlsym, intercept_dlsym);
  return false;
}

/*
 * Hooks the JDK's launcher if the current executable is that launcher. The constructor priority runs this function
 * before the constructor in preload.c.
 */
__attribute__((constructor(101))) static void install_agent_loader(void) {
  int saved_errno = errno;
  const char *jar = sw_is_preloaded() ? getenv("_STALLWATCH_AGENT") : NULL;
  if (jar && (agent_jar = strdup(jar))) sw_visit_loaded_objects(is_launcher, hook_launcher);
  errno = saved_errno;
}
