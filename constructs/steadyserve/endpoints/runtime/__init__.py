"""Code that runs in Lambda during a deployment. It has the standard library and boto3, and no CDK."""
