//! The lab's certificates, users and kubeconfigs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

/// How many users without rights there are, named from `user-1` on.
pub const PLAIN_USERS: usize = 8;
pub const ADMIN: &str = "admin";
pub const SYSTEM: &str = "system:lab";

pub struct Credentials {
    pub ca_pem: String,
    /// Part of every token, so that other accounts on this machine cannot guess one.
    secret: String,
}

impl Credentials {
    /// Writes the keys, the token file and the audit policy into `dir`.
    pub fn create(dir: &Path) -> Result<Credentials> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "chartup lab");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let (server_key, account_key) = (KeyPair::generate()?, KeyPair::generate()?);
        let names = ["127.0.0.1".to_owned(), "localhost".to_owned()];
        let server = CertificateParams::new(names)?.signed_by(&server_key, &authority)?;

        let (mut client, client_key) = (CertificateParams::default(), KeyPair::generate()?);
        client.distinguished_name.push(DnType::OrganizationName, "system:masters");
        let client = client.signed_by(&client_key, &authority)?;

        let secret = KeyPair::generate()?.public_key_raw()[1..17].iter().map(|byte| format!("{byte:02x}")).collect();
        let credentials = Credentials { ca_pem: authority.pem(), secret };
        let line = |user: &str, group| format!("{},{user},{user},{group}\n", credentials.token(user));
        let masters = [ADMIN, SYSTEM].map(|user| line(user, "system:masters"));
        let tokens = masters.into_iter().chain(plain_users().map(|user| line(&user, "lab-users"))).collect();
        let audited: Vec<String> = plain_users().chain([ADMIN.to_owned()]).collect();
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "users": audited}],
        });
        for (name, content) in [
            ("ca.crt", authority.pem()),
            ("server.crt", server.pem()),
            ("server.key", server_key.serialize_pem()),
            ("client.crt", client.pem()),
            ("client.key", client_key.serialize_pem()),
            ("accounts.key", account_key.serialize_pem()),
            ("accounts.pub", account_key.public_key_pem()),
            ("tokens.csv", tokens),
            ("audit-policy.json", policy.to_string()),
        ] {
            fs::write(dir.join(name), content)?;
        }
        Ok(credentials)
    }

    pub fn token(&self, user: &str) -> String {
        format!("{}-{}", user.replace(':', "-"), self.secret)
    }

    /// The context `lab`, the current one, is `user`'s. Each user without rights has a context of its own name.
    pub fn write_kubeconfig(&self, path: &Path, url: &str, ca_file: &Path, user: &str) -> Result<()> {
        let names = [("lab".to_owned(), user.to_owned())].into_iter().chain(plain_users().map(|u| (u.clone(), u)));
        let (contexts, users): (Vec<Value>, Vec<Value>) = names
            .map(|(context, user)| {
                let context = json!({"name": context, "context": {"cluster": "lab", "user": user}});
                (context, json!({"name": user, "user": {"token": self.token(&user)}}))
            })
            .unzip();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": ca_file}}],
            "users": users,
            "contexts": contexts,
        });
        fs::write(path, format!("{config:#}\n"))?;
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o600))?)
    }
}

fn plain_users() -> impl Iterator<Item = String> {
    (1..=PLAIN_USERS).map(|number| format!("user-{number}"))
}
