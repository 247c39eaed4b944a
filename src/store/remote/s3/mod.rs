//! [`Server`] for S3. An upload is a multipart upload, which shows nothing until it is completed.

mod request;

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    path::Path,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use md5::{Digest, Md5};
use rusty_s3::{
    Credentials, Method,
    actions::{ListObjectsV2, ListObjectsV2Response, list_objects_v2::ListObjectsContent},
};
use ureq::{Body, http::Response};
use xxhash_rust::xxh3::xxh3_64;

use self::request::{Client, Part, Payload, Refusal, Request, element};
use super::{
    pool::Pool,
    server::{Completion, Content, Server, Upload, text_on_server},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::Stamp,
    meter::Meter,
    parallel,
    store::{Found, Kind, Seen},
};

/// S3's own limits.
const LONGEST_KEY: usize = 1024;
const MOST_PARTS: u64 = 10_000;

/// The header that holds an object's own time, in seconds, as rclone writes it.
const MTIME: &str = "x-amz-meta-mtime";

const USUAL_PART: u64 = 16 << 20;
/// A page of a listing costs the server about as much as looking up this many keys.
const KEYS_FOR_A_PAGE: usize = 8;
const BUFFER: usize = 256 << 10;

pub struct BucketSettings {
    pub bucket: rusty_s3::Bucket,
    pub credentials: Credentials,
    pub timeout: Duration,
    pub connections: usize,
}

pub struct Bucket {
    client: Client,
    connections: usize,
}

impl Bucket {
    pub fn new(settings: BucketSettings) -> Self {
        let BucketSettings { bucket, credentials, timeout, connections } = settings;
        let http = crate::http::Session::new(bucket.base_url(), timeout, connections);
        let client = Client { bucket, credentials, http, pool: Pool::new(connections) };
        Self { client, connections }
    }

    /// One page of the keys that begin with `prefix`, up to their next `/`.
    fn page(
        &self,
        path: &Path,
        prefix: &str,
        size: &str,
        token: Option<&str>,
    ) -> Result<ListObjectsV2Response> {
        let mut query = vec![("list-type", "2"), ("encoding-type", "url"), ("delimiter", "/")];
        query.extend([("prefix", prefix), ("max-keys", size)]);
        query.extend(token.map(|token| ("continuation-token", token)));
        let request = Request { query: &query, ..Request::new(Method::Get, "list", path, "") };
        let text = self.client.ask_for_text(&request)?.map_err(|refusal| refusal.fault)?;
        ListObjectsV2::parse_response(&text)
            .map_err(|_| request.broke_off("the answer is not a listing of S3"))
    }

    /// A listing is asked instead of the object, because that tells a missing object from a missing
    /// bucket, and gives the very stamp that a scan sees.
    fn object(&self, path: &Path) -> Result<Option<ListObjectsContent>> {
        let (key, mut token) = (key(path)?, None);
        loop {
            // The key comes before all others that begin with it. A page may be empty and not the last.
            let page = self.page(path, &key, "1", token.as_deref())?;
            token = page.next_continuation_token;
            if token.is_none() || !page.contents.is_empty() || !page.common_prefixes.is_empty() {
                return Ok(page.contents.into_iter().find(|object| object.key == key));
            }
        }
    }

    /// Sends one part, and gives its ETag.
    fn send_part(
        &self,
        upload: &Upload,
        number: u64,
        part: Part<'_>,
        local: &Path,
    ) -> Result<String> {
        let (mut hash, mut reader) = (Md5::new(), BufReader::with_capacity(BUFFER, part.clone()));
        while let bytes @ [_, ..] = reader.fill_buf().on("read", local)? {
            let length = bytes.len();
            hash.update(bytes);
            reader.consume(length);
        }
        let (key, number) = (key(&upload.target)?, number.to_string());
        let request = Request {
            query: &[("partNumber", &number), ("uploadId", &upload.handle)],
            headers: &[("content-md5", &BASE64_STANDARD.encode(hash.finalize()))],
            body: Payload::Part(part),
            ..Request::new(Method::Put, "write", &upload.target, &key)
        };
        let sent = self.client.ask(&request, |response| {
            request.text(response)?;
            etag(response).ok_or_else(|| request.broke_off("the answer has no ETag"))
        });
        sent?.map_err(|refusal| refusal.fault)
    }

    /// Makes a request about an upload. Gives false if the server has no such upload.
    fn ask_about(&self, upload: &Upload, method: Method, action: &str) -> Result<bool> {
        let (key, query) = (key(&upload.target)?, [("uploadId", &*upload.handle)]);
        let request =
            Request { query: &query, ..Request::new(method, action, &upload.target, &key) };
        match self.client.ask_for_text(&request)? {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.code == "NoSuchUpload" => Ok(false),
            Err(refusal) => Err(refusal.fault),
        }
    }
}

impl Server for Bucket {
    fn list(&self, folder: &Path) -> Result<Option<Vec<(String, Found)>>> {
        let prefix = Some(key(folder)?).filter(|key| !key.is_empty()).map(|key| key + "/");
        let prefix = prefix.unwrap_or_default();
        // A key that is just the prefix is how a console marks an empty folder.
        let name =
            |key: &str| Some(key.strip_prefix(&prefix)?.to_owned()).filter(|n| !n.is_empty());
        let folder_found = Found { kind: Kind::Folder, stamp: Stamp::default(), is_private: true };
        let (mut names, mut token) = (Vec::new(), None);
        loop {
            let page = self.page(folder, &prefix, "1000", token.as_deref())?;
            let objects = page.contents.iter();
            names.extend(objects.filter_map(|object| Some((name(&object.key)?, describe(object)))));
            let folders = page.common_prefixes.iter().filter_map(|at| at.prefix.strip_suffix('/'));
            names.extend(folders.filter_map(|key| Some((name(key)?, folder_found))));
            token = page.next_continuation_token;
            if token.is_none() {
                return Ok(Some(names));
            }
        }
    }

    fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        Ok(self.object(path)?.as_ref().map(describe))
    }

    /// Lists the keys that begin with the common prefix of these, unless that takes longer than asking for each.
    fn look_up_many(&self, paths: &[&Path]) -> Result<Seen> {
        let keys = paths.iter().map(|path| Ok((key(path)?, *path)));
        let mut unseen: HashMap<String, &Path> = keys.collect::<Result<_>>()?;
        let prefix =
            unseen.keys().map(String::as_str).reduce(common_prefix).unwrap_or_default().to_owned();
        let (mut seen, mut token) = (Seen::new(), None);
        for _ in 0..paths.len().div_ceil(KEYS_FOR_A_PAGE) {
            let page = self.page(paths[0], &prefix, "1000", token.as_deref())?;
            for object in &page.contents {
                seen.extend(
                    unseen.remove(&object.key).map(|path| (path.into(), Some(describe(object)))),
                );
            }
            token = page.next_continuation_token;
            if token.is_none() {
                seen.extend(unseen.into_values().map(|path| (path.into(), None)));
                break;
            }
        }
        Ok(seen)
    }

    fn sent_mtime(&self, path: &Path) -> Result<Option<Timestamp>> {
        let key = key(path)?;
        let read = |response: &mut Response<Body>| {
            let seconds = response.headers().get(MTIME).and_then(|value| value.to_str().ok());
            let since_epoch = seconds.and_then(|seconds| format!("{seconds}s").parse().ok());
            Ok(since_epoch.and_then(|duration| Timestamp::from_duration(duration).ok()))
        };
        match self.client.ask(&Request::new(Method::Head, "look at", path, &key), read)? {
            Err(Refusal { status: 404, .. }) => Ok(None),
            answer => answer.map_err(|refusal| refusal.fault),
        }
    }

    fn has_folder(&self, folder: &Path) -> Result<bool> {
        let page = self.page(folder, &(key(folder)? + "/"), "1", None)?;
        let is_empty = page.contents.is_empty() && page.common_prefixes.is_empty();
        Ok(!is_empty || page.next_continuation_token.is_some() || key(folder)?.is_empty())
    }

    fn trouble(&self) -> Option<Fault> {
        self.client.pool.trouble()
    }

    /// S3 has no folders, only keys with a `/` in them.
    fn make_folder(&self, _: &Path, _: Option<u32>) -> Result<()> {
        Ok(())
    }

    fn download(
        &self,
        path: &Path,
        stamp: &Stamp,
        out: &mut dyn Write,
        meter: &Meter,
    ) -> Result<bool> {
        let key = key(path)?;
        let request = Request::new(Method::Get, "read", path, &key);
        let copied = self.client.ask(&request, |response| {
            if version(etag(response).as_deref()) != stamp.inode {
                return Ok(false);
            }
            let mut body = BufReader::with_capacity(BUFFER, response.body_mut().as_reader());
            let mut size = 0;
            while let bytes @ [_, ..] = body.fill_buf().map_err(|error| request.broke_off(error))? {
                let length = bytes.len();
                meter.check()?;
                out.write_all(bytes)?;
                body.consume(length);
                size += length as u64;
            }
            if size != stamp.size {
                return Err(request.broke_off(format!("{size} of {} bytes came", stamp.size)));
            }
            Ok(out.flush().map(|()| true)?)
        });
        match copied? {
            Err(refusal) if refusal.code == "NoSuchKey" => Ok(false),
            answer => answer.map_err(|refusal| refusal.fault),
        }
    }

    fn begin(&self, target: &Path, _: &Path, mtime: Timestamp) -> Result<Upload> {
        let mtime =
            format!("{}.{:09}", mtime.as_second(), mtime.subsec_nanosecond().unsigned_abs());
        let (key, kind) = (key(target)?, mime_guess::from_path(target).first_or_octet_stream());
        let request = Request {
            query: &[("uploads", "")],
            headers: &[("content-type", kind.essence_str()), (MTIME, &mtime)],
            body: Payload::Text(""),
            ..Request::new(Method::Post, "write", target, &key)
        };
        let text = self.client.ask_for_text(&request)?.map_err(|refusal| refusal.fault)?;
        let id = element(&text, "UploadId");
        let handle = id.ok_or_else(|| request.broke_off("the answer names no upload"))?;
        Ok(Upload { target: target.to_owned(), handle, parts: Vec::new() })
    }

    fn send(&self, upload: &mut Upload, content: &Content<'_>, meter: &Meter) -> Result<()> {
        let size = content.file.metadata().on("read", content.path)?.len();
        let length = USUAL_PART.max(size.div_ceil(MOST_PARTS));
        // An empty file is one empty part.
        let indexes: Vec<u64> = (0..size.div_ceil(length).max(1)).collect();
        upload.parts = parallel::map(self.connections, &indexes, |index| {
            let range = index * length..size.min((index + 1) * length);
            self.send_part(
                upload,
                index + 1,
                Part { file: content.file, range, meter },
                content.path,
            )
        })?;
        Ok(())
    }

    fn is_pending(&self, upload: &Upload) -> Result<bool> {
        self.ask_about(upload, Method::Get, "look at the upload of")
    }

    fn complete(&self, upload: &Upload, replaces: bool) -> Result<Completion> {
        let part = |(etag, number): (&String, u64)| {
            let etag = quick_xml::escape::escape(etag);
            format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>")
        };
        let parts: String = upload.parts.iter().zip(1..).map(part).collect();
        let body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
        let key = key(&upload.target)?;
        let request = Request {
            query: &[("uploadId", &upload.handle)],
            headers: if replaces { &[] } else { &[("if-none-match", "*")] },
            body: Payload::Text(&body),
            may_repeat: false,
            ..Request::new(Method::Post, "publish", &upload.target, &key)
        };
        match self.client.ask_for_text(&request)? {
            Ok(text) if element(&text, "CompleteMultipartUploadResult").is_some() => {
                Ok(Completion::Done)
            }
            // The status is sent before the work is done, so an error may follow a 200.
            Ok(text) => Err(request.refusal(200, &text).fault),
            Err(Refusal { status: 412, .. }) => Ok(Completion::Taken),
            Err(refusal) if refusal.code == "InvalidPart" => Ok(Completion::Damaged),
            Err(Refusal { status: ..500, fault, .. }) => Ok(Completion::Refused(fault)),
            Err(refusal) => Err(refusal.fault),
        }
    }

    fn abort(&self, upload: &Upload) -> Result<()> {
        self.ask_about(upload, Method::Delete, "remove the upload of").map(drop)
    }

    fn rename(&self, from: &Path, _: &Path) -> Result<Result<()>> {
        let cause = format!("cannot rename {}: S3 has no rename", from.display());
        Err(Fault::new(Code::Unavailable, cause, "report it as a bug in dropwright"))
    }

    fn delete(&self, path: &Path, stamp: Option<&Stamp>) -> Result<()> {
        let mut etag = None;
        if let Some(stamp) = stamp {
            let object = self.object(path)?.filter(|object| describe(object).stamp == *stamp);
            let Some(object) = object else { return Ok(()) };
            etag = object.etag;
        }
        let key = key(path)?;
        let headers: Vec<_> = etag.iter().map(|etag| ("if-match", &**etag)).collect();
        let request =
            Request { headers: &headers, ..Request::new(Method::Delete, "delete", path, &key) };
        match self.client.ask_for_text(&request)? {
            Err(refusal) if refusal.status != 412 && refusal.code != "NoSuchKey" => {
                Err(refusal.fault)
            }
            _ => Ok(()),
        }
    }
}

fn key(path: &Path) -> Result<String> {
    let key = text_on_server(path)?;
    if key.len() > LONGEST_KEY {
        let cause = format!("a key of {} bytes is too long, as S3 allows {LONGEST_KEY}", key.len());
        return Err(Fault::new(Code::BadPath, cause, "send it with a shorter name"));
    }
    Ok(key)
}

fn common_prefix<'a>(a: &'a str, b: &'a str) -> &'a str {
    let same = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    &a[..a.floor_char_boundary(same)]
}

fn etag(response: &Response<Body>) -> Option<String> {
    Some(response.headers().get("etag")?.to_str().ok()?.to_owned())
}

/// The ETag as a number, which takes the place of the inode in an object's stamp.
fn version(etag: Option<&str>) -> u64 {
    xxh3_64(etag.unwrap_or_default().trim_matches('"').as_bytes()) >> 1
}

fn describe(object: &ListObjectsContent) -> Found {
    let time = object.last_modified.as_deref().and_then(|time| time.parse::<Timestamp>().ok());
    let mtime = time.and_then(|time| time.as_nanosecond().try_into().ok()).unwrap_or(0);
    let (size, inode) = (object.size.unwrap_or(0), version(object.etag.as_deref()));
    Found { kind: Kind::File, stamp: Stamp { size, mtime, ctime: 0, inode }, is_private: true }
}
