/** The JNI binding of the native core, and its loader. The agent module builds the library. */
@NullMarked
package io.stallwatch.jni;

import org.jspecify.annotations.NullMarked;
