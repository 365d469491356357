"""Drives the simulator with simple-salesforce."""
import csv
import io
from datetime import datetime, timedelta, timezone

from loopback import ADDR, URL, equal, session
from simple_salesforce import Salesforce, SalesforceLogin, exceptions, format_soql
from simple_salesforce.login import token_login


def refusal(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def soap_login(password):
    return SalesforceLogin(username="dev", password=password, security_token="v", scratch_url=URL, session=session())


def oauth_login(secret):
    form = {"grant_type": "client_credentials", "client_id": "dev", "client_secret": secret}
    return token_login(URL + "/services/oauth2/token", form, ADDR, "dev", None, None, session())


equal(soap_login("de")[1], ADDR)
equal(refusal(exceptions.SalesforceAuthenticationFailed, lambda: soap_login("no")).code, "INVALID_LOGIN")
equal(refusal(exceptions.SalesforceAuthenticationFailed, lambda: oauth_login("no")).code, "invalid_client")
token, instance = oauth_login("dev")
sf = Salesforce(session_id=token, instance=instance, session=session())

# Single rows
fields = {f["name"]: f for f in sf.Account.describe()["fields"]}
equal((fields["Name"]["nillable"], fields["Ext__c"]["externalId"]), (False, True))
awkward = 'O\'Brien, "Zoë" \\ Sons'
first = sf.Account.create({"Name": awkward, "Phone": "1"})["id"]
equal(sf.Account.update(first, {"Phone": None, "AnnualRevenue": 640}), 204)
row = sf.Account.get(first)
equal((row["Name"], row["Phone"], row["AnnualRevenue"]), (awkward, None, 640.0))
equal([sf.Account.upsert("Ext__c/one", {"Name": n}) for n in "ab"], [201, 200])
equal(sf.Account.get_by_custom_id("Ext__c", "one")["Name"], "b")
error = refusal(exceptions.SalesforceMalformedRequest, lambda: sf.Account.create({"Phone": "1"}))
equal(error.content[0]["errorCode"], "REQUIRED_FIELD_MISSING")
equal([r["Id"] for r in sf.query(format_soql("SELECT Id FROM Account WHERE Name = {}", awkward))["records"]], [first])
equal(sf.Account.delete(first), 204)
refusal(exceptions.SalesforceResourceNotFound, lambda: sf.Account.get(first))
now = datetime.now(timezone.utc)
equal([r["id"] for r in sf.Account.deleted(now - timedelta(hours=1), now + timedelta(minutes=2))["deletedRecords"]], [first])

# Collections, and a query of several pages
records = [{"attributes": {"type": "Contact"}, "LastName": f"n{i:02}" if i != 3 else None, "Ext__c": f"c{i}"} for i in range(25)]
results = sf.restful("composite/sobjects/Contact/Ext__c", method="PATCH", json={"allOrNone": False, "records": records})
equal([i for i, r in enumerate(results) if not r["success"]], [3])
equal(results[3]["errors"][0]["statusCode"], "REQUIRED_FIELD_MISSING")
soql = "SELECT LastName FROM Contact ORDER BY LastName DESC"
equal(sf.query(soql)["done"], False)
equal([r["LastName"] for r in sf.query_all(soql)["records"]], [f"n{i:02}" for i in range(24, -1, -1) if i != 3])
equal(sf.restful("composite/sobjects", method="DELETE", params={"ids": results[0]["id"]})[0]["success"], True)
equal([sf.query_all(soql, include_deleted=d)["totalSize"] for d in (False, True)], [23, 24])

# Bulk API 2.0
bulk = sf.bulk2.Account
upload = [{"Ext__c": f"b{i}", "Name": awkward if i else "", "Description": "two\nlines"} for i in range(30)]
[job] = bulk.upsert(records=upload, external_id_field="Ext__c", wait=0)
equal((job["numberRecordsProcessed"], job["numberRecordsFailed"]), (30, 1))
[failed] = rows(bulk.get_failed_records(job["job_id"]))
equal((failed["Ext__c"], failed["sf__Error"].split(":")[0]), ("b0", "REQUIRED_FIELD_MISSING"))
written = rows(bulk.get_successful_records(job["job_id"]))
equal(rows(bulk.get_unprocessed_records(job["job_id"])), [])
pages = [rows(page) for page in bulk.query("SELECT Id, Name, Description FROM Account WHERE Ext__c LIKE 'b%'", max_records=10, wait=0)]
equal([len(page) for page in pages], [10, 10, 9])
equal({(r["Id"], r["Name"], r["Description"]) for page in pages for r in page}, {(r["sf__Id"], awkward, "two\nlines") for r in written})
[job] = bulk.delete(records=[{"Id": r["sf__Id"]} for r in written], wait=0)
equal((job["numberRecordsProcessed"], job["numberRecordsFailed"]), (29, 0))

limit = sf.limits()["DailyApiRequests"]
equal(tuple(sf.api_usage["api-usage"]), (limit["Max"] - limit["Remaining"], limit["Max"]))
