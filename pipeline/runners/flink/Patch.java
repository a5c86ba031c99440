import javassist.ClassPool;
import javassist.CtClass;

/** Writes mended copies of two of Beam's classes into the given folder. They go first on the class path. */
public class Patch {
  public static void main(String[] arguments) throws Exception {
    bindLoopback().writeFile(arguments[0]);
    restartBatchJobs().writeFile(arguments[0]);
  }

  /** Beam's servers tell their clients "localhost", but listen on every interface, and have no authentication. */
  static CtClass bindLoopback() throws Exception {
    CtClass builder = ClassPool.getDefault().get("org.apache.beam.vendor.grpc.v1p69p0.io.grpc.netty.NettyServerBuilder");
    builder
        .getDeclaredMethod("forPort")
        .setBody("return forAddress(new java.net.InetSocketAddress(java.net.InetAddress.getLoopbackAddress(), $1));");
    return builder;
  }

  /**
   * Beam's options for retries have no effect on a batch job, and Flink's default is to fail. With a rate, a long job may
   * lose any number of machines, while an error that recurs still ends it.
   */
  static CtClass restartBatchJobs() throws Exception {
    String time = "org.apache.flink.api.common.time.Time";
    CtClass environments = ClassPool.getDefault().get("org.apache.beam.runners.flink.FlinkExecutionEnvironments");
    environments
        .getDeclaredMethods("createBatchExecutionEnvironment")[1]
        .insertAfter(
            "$_.setRestartStrategy(org.apache.flink.api.common.restartstrategy.RestartStrategies.failureRateRestart("
                + ("8, " + time + ".minutes(30L), " + time + ".seconds(3L)));"));
    return environments;
  }
}
