//! One test's place to work: a folder, a user and an environment, and the commands that run in them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use applycrd_tests::{ControlPlane, USERS};
use tempfile::TempDir;

use super::{Done, Options, Pool, Value, leases, programs};

#[derive(Clone)]
pub struct Bench {
    plane: Option<Arc<ControlPlane>>,
    pub user: String,
    pub ns: String,
    pub group: String,
    /// The name of the Widget CRD.
    pub widgets: String,
    folder: Arc<TempDir>,
    env: BTreeMap<String, OsString>,
}

static NUMBERS: AtomicUsize = AtomicUsize::new(1);
static FILES: AtomicUsize = AtomicUsize::new(0);

impl Bench {
    /// With no cluster and no kubeconfig.
    pub fn offline() -> Self {
        let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS);
        let (ns, folder) = (format!("t{number}"), Arc::new(TempDir::new().unwrap()));
        let kubectl = programs::find(programs::CURRENT, "kubectl").unwrap();
        let path = format!("{}:/usr/bin:/bin", kubectl.parent().unwrap().display());
        let env = [
            ("HOME".into(), folder.path().into()),
            ("PATH".into(), path.into()),
        ]
        .into();
        let group = format!("{ns}.example.com");
        Self {
            plane: None,
            user: format!("admin-{number}"),
            widgets: format!("widgets.{group}"),
            ns,
            group,
            folder,
            env,
        }
    }

    /// On a cluster that other tests use too. All the benches of one test are on the same.
    pub fn new() -> Self {
        static POOL: Pool = Pool::new();
        Self::on(&POOL.cluster(Options::default()))
    }

    /// On a cluster that has a garbage collector and a namespace controller.
    pub fn with_controllers() -> Self {
        static POOL: Pool = Pool::new();
        Self::on(&POOL.cluster(Options {
            controllers: true,
            ..Options::default()
        }))
    }

    /// On a cluster where workloads roll out, to a stand-in for the kubelet.
    pub fn with_pods() -> Self {
        static POOL: Pool = Pool::new();
        Self::on(&POOL.cluster(Options {
            controllers: true,
            workloads: true,
            ..Options::default()
        }))
    }

    /// Starts a cluster that runs until the test ends.
    pub fn start(options: Options) -> Arc<ControlPlane> {
        leases::private(options)
    }

    pub fn on(plane: &Arc<ControlPlane>) -> Self {
        let bench = Self {
            plane: Some(plane.clone()),
            ..Self::offline()
        }
        .kubeconfig(|_, _| {});
        bench.given(&[bench.namespace(&bench.ns)]);
        bench
    }

    pub fn plane(&self) -> &Arc<ControlPlane> {
        self.plane.as_ref().expect("this bench is offline")
    }

    pub fn env(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut bench = self.clone();
        bench.env.insert(name.into(), value.into());
        bench
    }

    /// The same bench, with this version of Helm on its `PATH`.
    pub fn with_helm(&self, version: &str) -> Self {
        let [helm, kubectl] = [
            programs::find(version, "helm"),
            programs::find(programs::CURRENT, "kubectl"),
        ]
        .map(|program| program.unwrap().parent().unwrap().display().to_string());
        self.env("PATH", format!("{helm}:{kubectl}:/usr/bin:/bin"))
    }

    /// The same bench, after `edit(cluster, user)` has changed its kubeconfig.
    pub fn kubeconfig(&self, edit: impl FnOnce(&mut Value, &mut Value)) -> Self {
        let mut config = self.plane().kubeconfig(&self.user);
        let mut user = config["users"][0]["user"].take();
        edit(&mut config["clusters"][0]["cluster"], &mut user);
        config["users"][0]["user"] = user;
        self.env("KUBECONFIG", self.path(&self.file(&[config])))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns `name`, which commands find in their working folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        name.into()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Each line of a file of JSON Lines.
    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The SHA-256 sum of a file, as `sha256sum` prints it.
    pub fn sha256(&self, name: &str) -> String {
        let line = self.command("sha256sum", name).output().unwrap().stdout;
        String::from_utf8_lossy(&line[..64]).into()
    }

    /// A YAML stream with the objects on lines 2, 4, 6 and so on.
    pub fn file(&self, objects: &[Value]) -> String {
        let name = format!("f{}.yaml", FILES.fetch_add(1, Ordering::Relaxed));
        self.write(
            &name,
            objects
                .iter()
                .map(|object| format!("---\n{object}\n"))
                .collect::<String>(),
        )
    }

    /// `args` is split at spaces.
    pub fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(args.split_whitespace())
            .env_clear()
            .envs(&self.env)
            .current_dir(self.folder.path());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn plugin(&self, args: &str) -> Command {
        self.command(programs::plugin(), args)
    }

    pub fn run(&self, args: &str) -> Done {
        self.plugin(args)
            .output()
            .expect("the plugin is built: run `cargo xtask test`")
            .into()
    }

    /// `args` may start with another command.
    pub fn apply(&self, objects: &[Value], args: &str) -> Done {
        self.run(&format!("{args} -f {}", self.file(objects)))
    }

    /// The same, in the set `app`.
    pub fn in_set(&self, objects: &[Value], args: &str) -> Done {
        self.apply(
            objects,
            &format!("{args} --applyset app --applyset-namespace {}", self.ns),
        )
    }

    pub fn kubectl(&self, args: &str) -> Done {
        self.command("kubectl", args).output().unwrap().into()
    }

    /// Runs the kubectl command that a message of the run suggests.
    #[track_caller]
    pub fn follow_kubectl_hint(&self, done: &Done) {
        let command = done
            .err
            .lines()
            .find_map(|line| line.split_once("run: kubectl "))
            .expect("a hint with a command");
        self.kubectl(command.1).ok();
    }

    /// A shell script in a mount namespace of its own, where it may put files under /etc and /run. `$0` is the plugin.
    #[cfg(target_os = "linux")]
    pub fn in_private_mounts(&self, script: &str) -> Done {
        self.command("unshare", "-rm sh -ec")
            .arg(script)
            .arg(programs::plugin())
            .output()
            .unwrap()
            .into()
    }
}
