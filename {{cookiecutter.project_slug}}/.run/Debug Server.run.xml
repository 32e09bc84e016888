<component name="ProjectRunConfigurationManager">
  <configuration default="false" name="Debug Server" type="PyRemoteDebugConfigurationType" factoryName="Python Remote Debug">
    <option name="PORT" value="{{ cookiecutter.debug_port }}" />
    <option name="HOST" value="127.0.0.1" />
    <PathMappingSettings>
      <option name="pathMappings">
        <list>
          <mapping local-root="$PROJECT_DIR$/training" remote-root="/opt/ml/input/data/code" />
        </list>
      </option>
    </PathMappingSettings>
    <option name="REDIRECT_OUTPUT" value="false" />
    <option name="SUSPEND_AFTER_CONNECT" value="false" />
    <method v="2" />
  </configuration>
</component>
