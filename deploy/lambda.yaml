# A CloudFormation template for rhain's Lambda worker. docs/fleet.md says how to use it. It has not been run on AWS.
AWSTemplateFormatVersion: "2010-09-09"
Parameters:
  Bucket:
    Type: String
    Description: Holds the function's zip and inputs. Workers write below names that end in .status, .zarr or .icechunk
  CodeKey:
    Type: String
    Default: rhain.zip
    Description: A zip that holds the rhain binary under the name bootstrap
  FunctionName:
    Type: String
    Default: rhain
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - arn:aws:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
      Policies:
        - PolicyName: bucket
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:GetObject, s3:ListBucket]
                Resource: [!Sub "arn:aws:s3:::${Bucket}", !Sub "arn:aws:s3:::${Bucket}/*"]
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub "arn:aws:s3:::${Bucket}/*.status/*"
                  - !Sub "arn:aws:s3:::${Bucket}/*.zarr/*"
                  - !Sub "arn:aws:s3:::${Bucket}/*.icechunk/chunks/*"
  Function:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: !Ref FunctionName
      Role: !GetAtt Role.Arn
      Runtime: provided.al2023
      Handler: bootstrap
      Code: {S3Bucket: !Ref Bucket, S3Key: !Ref CodeKey}
      MemorySize: 3008
      Timeout: 900
      EphemeralStorage: {Size: 4096}
      Environment:
        Variables: {RHAIN_DOWNLOAD_CACHE: 3GB}
  # The submitting process sends lost units again itself, with fresh keys.
  NoRetries:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref Function
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
