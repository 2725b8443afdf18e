package harness

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// ClusterOptions shapes a control plane.
type ClusterOptions struct {
	APIServerArgs []string // further flags, such as an audit policy
	// APIServerOnly leaves out the scheduler and the controllers, for a test that writes every object itself.
	APIServerOnly bool
}

// Cluster is a Kubernetes control plane with RBAC on, a scheduler, and the controllers of workloads.
type Cluster struct {
	Client     kubernetes.Interface // as an administrator
	Config     *rest.Config         // the same; Host and CAData also serve other users
	Kubeconfig string               // the same, as a file

	t         testing.TB
	faults    faults
	evictions evictions
}

// StartCluster starts a control plane and waits until it is ready. It skips the test without
// KUBEBUILDER_ASSETS.
func StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		t.Skip("needs etcd and the Kubernetes servers: run make e2e, or set KUBEBUILDER_ASSETS to their directory")
	}
	start := func(name string, args ...string) *Process {
		return StartProcess(t, name, exec.Command(filepath.Join(assets, name), args...))
	}

	etcd := FreeAddress(t)
	peer := "http://" + FreeAddress(t)
	start("etcd", "--data-dir="+t.TempDir(), "--unsafe-no-fsync",
		"--listen-client-urls=http://"+etcd, "--advertise-client-urls=http://"+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
	).WaitFor("etcd to be healthy", func() bool { _, ok := Get(etcd, "/health"); return ok })

	address := FreeAddress(t)
	token := rand.Text()
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	signingKeyFile := WriteFile(t, "signing.key", string(signingKey))
	server := start("kube-apiserver", append([]string{
		"--etcd-servers=http://" + etcd,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=" + WriteFile(t, "tls.crt", string(certificate)),
		"--tls-private-key-file=" + WriteFile(t, "tls.key", string(key)),
		"--authorization-mode=RBAC",
		"--token-auth-file=" + WriteFile(t, "tokens.csv", token+",admin,admin,system:masters\n"),
		"--service-account-issuer=https://" + address,
		"--service-account-key-file=" + signingKeyFile, "--service-account-signing-key-file=" + signingKeyFile,
		"--service-cluster-ip-range=10.245.0.0/16", "--endpoint-reconciler-type=none",
		// These two rely on controllers that do not run: to make service accounts, and to lift the not-ready taint.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}, options.APIServerArgs...)...)

	c := &Cluster{t: t, Config: &rest.Config{
		Host:            "https://" + address,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS:             -1,
	}}
	c.Kubeconfig = c.writeKubeconfig(token, metav1.NamespaceDefault)
	c.Client, err = kubernetes.NewForConfig(c.Config)
	require.NoError(t, err)
	server.WaitFor("kube-apiserver to be ready", func() bool {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	c.CreateNamespace(metav1.NamespaceDefault)
	c.CreateNamespace(metav1.NamespaceSystem)
	if options.APIServerOnly {
		return c
	}

	common := []string{
		"--kubeconfig=" + c.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	}
	start("kube-scheduler", common...)
	// The node life-cycle controller is left out, as it would need a heartbeat from every Node.
	start("kube-controller-manager", append(
		common,
		"--controllers=deployment,replicaset,statefulset,daemonset,disruption,job,cronjob,"+
			"garbagecollector,ephemeral-volume,pvc-protection,pv-protection",
	)...)
	return c
}

// CreateNamespace creates a namespace unless it exists.
func (c *Cluster) CreateNamespace(name string) {
	c.t.Helper()
	_, err := c.Client.CoreV1().
		Namespaces().
		Create(c.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		require.NoError(c.t, err)
	}
}

// ServiceAccountToken returns a token for an existing service account.
func (c *Cluster) ServiceAccountToken(namespace, name string) string {
	c.t.Helper()
	request, err := c.Client.CoreV1().
		ServiceAccounts(namespace).
		CreateToken(c.t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return request.Status.Token
}

// ServiceAccountKubeconfig returns a self-contained kubeconfig file that acts as an existing service account.
func (c *Cluster) ServiceAccountKubeconfig(namespace, name string) string {
	c.t.Helper()
	return c.writeKubeconfig(c.ServiceAccountToken(namespace, name), namespace)
}

func (c *Cluster) writeKubeconfig(token, namespace string) string {
	c.t.Helper()
	const name = "e2e"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
	require.NoError(c.t, err)
	return WriteFile(c.t, "kubeconfig", string(data))
}
