// Package harness runs real Kubernetes components against the simulated API, all on loopback.
//
//	harness.AutoscalerBinary(t) // skips early if there is none
//	cluster := harness.StartCluster(t, harness.ClusterOptions{})
//	cloud := harness.StartCloud(t)
//	pool := cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true", "max:5")})
//	cluster.JoinNodes(cloud, harness.NodeOptions{})
//	cluster.StartAutoscaler(cloud, harness.AutoscalerOptions{})
//
//	cluster.CreatePods(harness.Pods{Name: "app", Count: 3, CPU: "1"})
//	cluster.WaitForPods("app", 3)
//	require.Equal(t, 3, pool.State().Target)
//
// Everything stops when the test ends, and a failed test shows the end of each process's log.
//
// The environment says what to run:
//
//	KUBEBUILDER_ASSETS           a directory with etcd, kube-apiserver, kube-scheduler and kube-controller-manager
//	CLUSTER_AUTOSCALER_BIN       a cluster-autoscaler binary
//	CLUSTER_AUTOSCALER_PROVIDER  "doks" if that binary has this provider compiled in; default externalgrpc
//	DOKS_AUTOSCALER_BIN          a doks-autoscaler binary; by default one is built into bin/e2e
//	E2E_LOG_DIR                  where to keep the whole logs; by default they go with the test
//
// The real controllers of Deployments, StatefulSets, DaemonSets, Jobs, disruption budgets and ephemeral volumes
// run, and so does the garbage collector. [Cluster.JoinNodes] stands in for the kubelets, the cloud controller and the
// CSI driver, and installs DOKS's own pods. [Cluster.Apply] installs the charts of the package workloads.
//
// No container runs. A pod is ready as soon as it has a node, and ends as soon as it is deleted, unless it has the
// annotation [ReadyAfter] or [StopsAfter]. It does not wait for its volumes to attach. The node life-cycle controller
// does not run, so only [Cluster.LoseNode] makes a Node unreachable, and nothing evicts the pods of such a Node.
//
// A test of what the daemon does by itself needs no real autoscaler; see [AutoscalerOptions.StandIn].
package harness
