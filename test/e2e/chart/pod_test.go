//go:build e2e

package chart

import (
	"cmp"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// pod does a kubelet's part: it runs the containers of a spec, with their volumes, variables and account.
type pod struct {
	cluster
	containers []corev1.Container
	spec       corev1.PodSpec
	root       string // holds the volumes, at their mount paths
	kubeconfig string
}

func (c cluster) newPod(spec corev1.PodSpec) pod {
	c.t.Helper()
	// A test's own directory is too deep for a socket.
	root, err := os.MkdirTemp("", "pod")
	require.NoError(c.t, err)
	c.t.Cleanup(func() { require.NoError(c.t, os.RemoveAll(root)) })
	return pod{
		cluster: c, spec: spec, containers: slices.Concat(spec.InitContainers, spec.Containers), root: root,
		kubeconfig: c.ServiceAccountKubeconfig(name, spec.ServiceAccountName),
	}
}

// startProcess runs a container's command outside any container, so its mount paths move below root.
func (p pod) startProcess(index int, extraArgs ...string) *harness.Process {
	p.t.Helper()
	container := p.containers[index]
	var inArgs, inFiles []string
	for _, mount := range container.VolumeMounts {
		// Relative in arguments, where a path is compared with the Deployment's mounts.
		inArgs = append(
			inArgs,
			"="+mount.MountPath,
			"=."+mount.MountPath,
			"//"+mount.MountPath,
			"//"+p.root+mount.MountPath,
		)
		inFiles = append(inFiles, mount.MountPath+"/", p.root+mount.MountPath+"/")
	}
	p.mount(container, strings.NewReplacer(inFiles...))
	relocate := func(words []string) []string {
		return strings.Split(strings.NewReplacer(inArgs...).Replace(strings.Join(words, "\n")), "\n")
	}

	program := harness.Binary(p.t)
	if strings.HasPrefix(container.Image, "registry.k8s.io/") {
		program = harness.AutoscalerBinary(p.t)
	}
	return harness.StartProcess(p.t, container.Name, &exec.Cmd{
		Path: program,
		Dir:  p.root,
		Env:  relocate(p.environment(container)),
		Args: slices.Concat(
			container.Command,
			relocate(container.Args),
			[]string{"--kubeconfig=" + p.kubeconfig},
			extraArgs,
		),
	})
}

// startContainer runs the first container from an image, as confined as its spec asks, on the host's network.
func (p pod) startContainer(image string, extraArgs ...string) *harness.Process {
	p.t.Helper()
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	container := p.containers[0]
	engine := cmp.Or(os.Getenv("DOCKER"), "docker")
	instance := name + "-" + rand.Text()
	server, err := url.Parse(p.Config.Host)
	require.NoError(p.t, err)
	p.mount(container, strings.NewReplacer())
	p.write(account, map[string]string{
		"token":     p.ServiceAccountToken(name, p.spec.ServiceAccountName),
		"ca.crt":    string(p.Config.CAData),
		"namespace": name,
	})
	variables := append(
		p.environment(container),
		"KUBERNETES_SERVICE_HOST="+server.Hostname(),
		"KUBERNETES_SERVICE_PORT="+server.Port(),
	)

	args := append([]string{
		"run",
		"--rm",
		"--name",
		instance,
		"--network=host",
		"--read-only",
		"--cap-drop=ALL",
		"--security-opt=no-new-privileges",
		"--env-file",
		harness.WriteFile(p.t, "env", strings.Join(variables, "\n")),
		"--volume",
		p.root + account + ":" + account + ":ro",
	}, strings.Fields(os.Getenv("DOCKER_FLAGS"))...)
	for _, mount := range container.VolumeMounts {
		if mount.ReadOnly {
			args = append(args, "--volume", p.root+mount.MountPath+":"+mount.MountPath+":ro")
		} else {
			args = append(args, "--tmpfs", mount.MountPath+":mode=1777")
		}
	}
	// Killing the engine's client leaves the container running. After a clean exit there is nothing to remove.
	p.t.Cleanup(func() { _ = exec.Command(engine, "rm", "--force", instance).Run() })
	args = slices.Concat(args, []string{image}, container.Command, container.Args, extraArgs)
	return harness.StartProcess(p.t, "container", exec.CommandContext(p.t.Context(), engine, args...))
}

func (p pod) mount(container corev1.Container, relocate *strings.Replacer) {
	p.t.Helper()
	for _, mount := range container.VolumeMounts {
		index := slices.IndexFunc(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		files := p.filesOf(p.spec.Volumes[index])
		for file, content := range files {
			files[file] = relocate.Replace(content)
		}
		p.write(mount.MountPath, files)
	}
}

func (p pod) write(dir string, files map[string]string) {
	p.t.Helper()
	// Readable by all, as the image's user is not the test's.
	require.NoError(p.t, os.MkdirAll(p.root+dir, 0o755))
	for file, content := range files {
		require.NoError(p.t, os.WriteFile(filepath.Join(p.root, dir, file), []byte(content), 0o644))
	}
}

func (p pod) filesOf(volume corev1.Volume) map[string]string {
	p.t.Helper()
	var data map[string]string
	var items []corev1.KeyToPath
	switch {
	case volume.ConfigMap != nil:
		data = p.configMap(name, volume.ConfigMap.Name).Data
		items = volume.ConfigMap.Items
	case volume.Secret != nil:
		data = p.secret(volume.Secret.SecretName)
		items = volume.Secret.Items
	}
	if len(items) == 0 {
		return data
	}
	files := map[string]string{}
	for _, item := range items {
		require.Contains(p.t, data, item.Key)
		files[item.Path] = data[item.Key]
	}
	return files
}

func (p pod) environment(container corev1.Container) []string {
	p.t.Helper()
	nodes, err := p.Client.CoreV1().Nodes().List(p.t.Context(), metav1.ListOptions{})
	require.NoError(p.t, err)
	fields := map[string]string{"metadata.name": name + "-0", "metadata.namespace": name}
	if len(nodes.Items) > 0 {
		fields["spec.nodeName"] = nodes.Items[0].Name
	}
	var variables []string
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from != nil && from.FieldRef != nil:
			variable.Value = fields[from.FieldRef.FieldPath]
		case from != nil && from.SecretKeyRef != nil:
			variable.Value = p.secret(from.SecretKeyRef.Name)[from.SecretKeyRef.Key]
		}
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	return variables
}

func (c cluster) configMap(namespace, configMapName string) *corev1.ConfigMap {
	c.t.Helper()
	configMap, err := c.Client.CoreV1().ConfigMaps(namespace).Get(c.t.Context(), configMapName, metav1.GetOptions{})
	require.NoError(c.t, err)
	return configMap
}

func (c cluster) secret(secretName string) map[string]string {
	c.t.Helper()
	secret, err := c.Client.CoreV1().Secrets(name).Get(c.t.Context(), secretName, metav1.GetOptions{})
	require.NoError(c.t, err)
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}
