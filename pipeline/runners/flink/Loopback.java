import javassist.ClassPool;
import javassist.CtClass;

/**
 * Beam's Java servers tell their clients "localhost", but listen on every interface, and they have no authentication.
 * This writes a copy of the one class that opens those ports, changed to bind loopback, into the given folder.
 */
public class Loopback {
  public static void main(String[] arguments) throws Exception {
    CtClass builder = ClassPool.getDefault().get("org.apache.beam.vendor.grpc.v1p69p0.io.grpc.netty.NettyServerBuilder");
    builder
        .getDeclaredMethod("forPort")
        .setBody("return forAddress(new java.net.InetSocketAddress(java.net.InetAddress.getLoopbackAddress(), $1));");
    builder.writeFile(arguments[0]);
  }
}
