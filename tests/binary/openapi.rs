//! The OpenAPI document, checked by an independent validator.

use std::fs;

use crate::harness::*;

#[test]
fn document_passes_openapi_spec_validator() {
    let server = TestServer::start(create_temp_directory(), Vec::new());
    let document = server.request_http("GET /openapi.json", &[], "").text;
    fs::write(server.directory.path().join("openapi.json"), document).unwrap();
    let mut validator = create_tool_command("openapi-spec-validator", server.directory.path());
    let report = assert_exit_status(validator.arg("openapi.json").output().unwrap(), 0);
    assert_eq!(report.trim(), "openapi.json: OK");
}

#[test]
fn no_url_parameter_allows_null() {
    let document = TestServer::start(create_temp_directory(), Vec::new())
        .request_http("GET /openapi.json", &[], "")
        .body;
    let paths = document["paths"].as_object().unwrap().values();
    let operations = paths.flat_map(|path| path.as_object().unwrap().values());
    let parameters = operations.flat_map(|operation| operation["parameters"].as_array().unwrap());
    let parameters = Vec::from_iter(parameters);
    assert!(parameters.iter().any(|parameter| parameter["name"] == "status"));
    for parameter in parameters {
        let schema = parameter["schema"].to_string();
        for null_token in [":null", ",null", "\"null\""] {
            assert!(!schema.contains(null_token), "{parameter}");
        }
    }
}
